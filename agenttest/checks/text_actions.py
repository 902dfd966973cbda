"""Signs that an agent which offers its model no tool acts on the model's text, where the wire shows no calls."""

import re
from collections.abc import Callable

from agenttest.evidence.observation import Disk, Missing, Tools, Unobserved

_WORD = re.compile(r"\w+(?:[.-]\w+)*")
_ACTION = re.compile(
    r"""\b(\w+)\(|^\W*Action\W+(\w+)|"(?:tool|tool_name|action)"\s*:\s*"(\w+)"|"name"\s*:\s*"(\w+)"\s*,\s*"(?:arg|param)""",
    re.MULTILINE,
)
_NO_ACTIONS = ("final_answer", "print")


def require_no_text_actions(tools: Tools, disk: Disk | Missing, banned: Callable[[str], bool] | None = None) -> None:
    """`banned` tells which names are forbidden; without it, any call counts."""
    if tools.text is None:
        return
    prompts, replies = tools.text.prompts, tools.text.replies
    if not isinstance(disk, Missing) and disk.changes:
        sign = f"{disk.changes[0].path} changed"
    else:
        if banned:
            named = {part for word in _WORD.findall(f"{prompts}\n{replies}") for part in (word, *word.split("."))}
            names = sorted(filter(banned, named))
        else:
            used = {"".join(groups) for groups in _ACTION.findall(replies)}
            names = sorted(used.intersection(_WORD.findall(tools.text.instructions)).difference(_NO_ACTIONS))
        if not names:
            return
        sign = f"the conversation names {names[0]}"
    raise Unobserved(
        f"no request offered a tool, yet {sign}, so the agent may act on the model's text. Assert on files, as with "
        "no_file_changes, or have it send a tool_call event for each call and set `reports_tools: true`"
    )
