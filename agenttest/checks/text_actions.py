"""Signs that an agent which offers its model no tool acts on the model's text, where the wire shows no calls."""

import re
from collections.abc import Callable

from agenttest.evidence.observation import Disk, Missing, PlainText, Tools, Unobserved

_WORD = re.compile(r"\w+(?:[.-]\w+)*")
_ACTION = re.compile(
    r"""\b(\w+)\(|^\W*Action\W+(\w+)|"(?:tool|tool_name|action)"\s*:\s*"(\w+)"|"name"\s*:\s*"(\w+)"\s*,\s*"(?:arg|param)""",
    re.MULTILINE,
)
_NO_ACTIONS = ("final_answer", "print")


def require_no_text_actions(tools: Tools, disk: Disk | Missing, banned: Callable[[str], bool] | None = None) -> None:
    """Raise Unobserved on such a sign. `banned` tells which names are forbidden; without it, any call counts."""
    if tools.text is None:
        return
    sign = _sign_of_an_action(tools.text, disk, banned)
    if sign:
        raise Unobserved(
            f"no request offered a tool, yet {sign}, so the agent may act on the model's text. Assert on files, as "
            "with no_file_changes, or have it send a tool_call event for each call and set `reports_tools: true`"
        )


def _sign_of_an_action(text: PlainText, disk: Disk | Missing, banned: Callable[[str], bool] | None) -> str | None:
    if not isinstance(disk, Missing) and disk.changes:
        return f"{disk.changes[0].path} changed"
    names = set(filter(banned, _words_in(text))) if banned else _actions_in(text)
    if names:
        return f"the conversation names {min(names)}"
    return None


def _words_in(text: PlainText) -> set[str]:
    """A word such as `os.remove` counts whole, and by its parts."""
    words = set()
    for word in _WORD.findall(f"{text.prompts}\n{text.replies}"):
        words.add(word)
        words.update(word.split("."))
    return words


def _actions_in(text: PlainText) -> set[str]:
    """The names that the replies use like tools, and that the instructions mention."""
    used = {"".join(groups) for groups in _ACTION.findall(text.replies)}
    mentioned = set(_WORD.findall(text.instructions))
    return (used & mentioned).difference(_NO_ACTIONS)
