"""The tools whose noise is known without a proof: shells, and those that the agent's preset names."""

import re

from agenttest.common.globs import name_matches
from agenttest.common.values import json_or_none, texts_in
from agenttest.suite.model import MatchRules
from agenttest.transcript.diff import Author

SHELL_NAME = (
    r"(?i)(?:(?:run|exec|execute|local)_?)?(?:bash|sh|shell|terminal)(?:_?(?:command|cmd|exec|tool))?"
    r"|(?:run|exec|execute)_?(?:command|cmd)|exec"
)
"""The whole of a name, so that `execute_trade` and `shell_companies` are none."""
_REST = r"[^;&|\n]*"
_SORTING_LS = rf"ls(?: -\w+)* (?:-\w*[SX]|--sort=(?:size|extension|version)){_REST}"
_INTO_SORT = rf"[^;&\n]*[^|]\| ?sort\b{_REST}"
_SORTS = rf"(?:cd \S+ && )?(?:{_SORTING_LS}|{_INTO_SORT})(?:\| ?(?:head|tail)\b{_REST})?"


def author_of_result(tool: str | None, rules: MatchRules, is_in_order: bool = False) -> Author:
    if not tool:
        return Author("result")
    names = tool, *(rules.tool_map.canonical_names(tool) or ())
    is_known = is_a_shell(names) or any(name_matches(tool, glob) for glob in rules.preset_tools or ())
    return Author("result", names, is_known, is_in_order)


def author_of_text_result(rules: MatchRules) -> Author:
    """For an agent with `tools_in_text`, whose results name no tool. They are a shell's if it is known to have one."""
    canonical_names = (rules.tool_map.tools or {}).values()
    if rules.preset_tools is not None or any("shell" in names for names in canonical_names):
        return Author("result", ("shell",), is_known=True)
    return Author("result")


def is_a_shell(names: tuple[str, ...]) -> bool:
    return any(re.fullmatch(SHELL_NAME, name) for name in names)


def sorts_its_output(call: object) -> bool:
    """Whether a call runs one command that ends by sorting, as `ls -S` and `find | sort -r` do.

    `ls -t` does not count, since two files that are made at once get the same time only by chance.
    """
    for text in texts_in(call):
        if "sort" not in text and "ls -" not in text:
            continue
        for command in (text, *texts_in(json_or_none(text))):  # arguments may be JSON in a text
            if not command.startswith("{") and re.fullmatch(_SORTS, command):
                return True
    return False
