"""What an agent's definition says about reading its calls and routes."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from agenttest.common.globs import name_matches


class ToolMap(Struct, frozen=True):
    tools: Mapping[str, Sequence[str]] | None = None
    reports_tools: bool = False
    tools_in_text: bool = False
    judged_by_disk: Sequence[str] = ()
    routes: Mapping[str, str] = field(default_factory=dict)
    skills_in_files: bool = False
    tool_errors: Sequence[str] = ()
    tool_successes: Sequence[str] = ()
    tool_refusals: Sequence[str] = ()
    fails_loudly: Sequence[str] = ()
    fails_silently: Sequence[str] = ()

    def canonical_names(self, tool: str) -> tuple[str, ...] | None:
        """The canonical names of a tool, or None if `tools` does not mention it. Its own entry wins over globs."""
        tools = self.tools or {}
        if tool in tools:
            return tuple(tools[tool])
        matching = [glob for glob in tools if name_matches(tool, glob)]
        if not matching:
            return None
        names: list[str] = []
        for glob in matching:
            names += tools[glob]
        return tuple(dict.fromkeys(names))
