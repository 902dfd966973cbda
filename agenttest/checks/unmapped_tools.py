"""An agent's own tools that its `tools` does not map, and when they may be what a canonical name stands for."""

from collections.abc import Collection, Sequence

from agenttest.checks.near_names import READING_VERBS, stems
from agenttest.common.values import as_dict, listing
from agenttest.evidence.observation import CANONICAL_TOOLS, ToolCall, Tools, Unobserved

_FILES = stems("dir directory file filename filepath folder fs path")
_VERBS = {
    "file_read": READING_VERBS | stems("cat grep load open"),
    "file_write": stems("append copy create edit editor move overwrite patch rename replace save touch update write"),
    "file_delete": stems("delete erase move remove rename rm trash unlink"),
}
_BARE_VERBS = stems("cat delete edit grep patch read remove rm save write")
"""A tool with only this for a name is likely to work on files."""
_SHELLS = stems("bash cmd command powershell sh shell terminal zsh")


def require_a_map(names: Collection[str], tools: Tools) -> None:
    """With no `tools` map, any of the agent's own tools could be one of these canonical ones."""
    called = {call.name for call in tools.calls}
    unknown = sorted(called - set(CANONICAL_TOOLS))
    if tools.mapped or not unknown:
        return
    for name in names:
        if name not in tools.offered and name not in called:
            raise Unobserved(
                f"the agent has no tool named {name}, but called {listing(unknown)}. Say what those do in the agent's "
                f"definition, as in `tools: {{{unknown[0]}: {name}}}`, or with [] for none of the canonical tools"
            )


def require_no_lookalike(names: Collection[str], calls: Sequence[ToolCall]) -> None:
    """A ban counts attempts too, and the disk does not show those."""
    for call in calls:
        if call.canonical is not None or call.name in CANONICAL_TOOLS:
            continue
        for name in names:
            if _looks_like(call, name):
                raise Unobserved(
                    f"{call.name} was called, and may be a {name} tool. Map it in the agent's definition, as in "
                    f"`tools: {{{call.name}: {name}}}`, or to [] if it is none of the canonical tools"
                )


def _looks_like(call: ToolCall, canonical: str) -> bool:
    words = stems(call.name)
    arguments = [str(key) for key in as_dict(call.args)]
    if canonical == "shell":
        return bool(words & _SHELLS) or "command" in arguments or "cmd" in arguments
    is_about_files = not _FILES.isdisjoint(words | stems(" ".join(arguments)))
    is_a_bare_verb = len(words) == 1 and words <= _BARE_VERBS
    return bool(words & _VERBS[canonical]) and (is_about_files or is_a_bare_verb)
