"""`${name}` in agent definitions, commands and model scripts."""

import re
from collections.abc import Mapping
from typing import Any

from agenttest.common.values import map_text
from agenttest.errors import did_you_mean

NAMES = ("prompt", "model", "gateway", "api_key", "workspace", "home", "project", "python")
_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^}]*)\}")


def check(template: str) -> None:
    for match in _PLACEHOLDER.finditer(template):
        if match[1] is not None and match[1] not in NAMES:
            hint = did_you_mean(match[1], NAMES) or f" Known: {', '.join(NAMES)}."
            raise ValueError(f"unknown placeholder {match[0]}.{hint} Write $${{ for a literal ${{.")


def expand(template: Any, values: Mapping[str, str]) -> Any:
    """Expand every string of a value, once: placeholders inside what is put in stay as they are."""

    def expand_text(text: str) -> str:
        return _PLACEHOLDER.sub(lambda match: "${" if match[1] is None else values[match[1]], text)

    return map_text(template, expand_text)


def expand_project(template: Any, project: object) -> Any:
    """For values that are needed before a case has folders: only `${project}` means something yet."""
    return expand(template, {name: f"${{{name}}}" for name in NAMES} | {"project": str(project)})
