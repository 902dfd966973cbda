"""What an agent's definition says about reading its calls and routes."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct, field


class ToolMap(Struct, frozen=True):
    tools: Mapping[str, Sequence[str]] | None = None
    reports_tools: bool = False
    tools_in_text: bool = False
    judged_by_disk: Sequence[str] = ()
    routes: Mapping[str, str] = field(default_factory=dict)
    tool_errors: Sequence[str] | None = None
    tool_refusals: Sequence[str] = ()
    fails_silently: Sequence[str] = ()

    def canonical_names(self, tool: str) -> tuple[str, ...] | None:
        """A tool's own entry wins over globs."""
        tools = self.tools or {}
        if tool in tools:
            return tuple(tools[tool])
        mapped = [names for own, names in tools.items() if fnmatchcase(tool, own)]
        return tuple(dict.fromkeys(name for names in mapped for name in names)) if mapped else None
