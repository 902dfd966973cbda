"""What the ratchet compares, and what it finds."""

from typing import Any

from msgspec import Struct, field

from agenttest.checks.facts import Facts
from agenttest.checks.loosening import Kind
from agenttest.common.values import canonical

VERSION = 2
"""Of a suite's baseline. Version 1 holds fewer facts: see upgrade.py."""


class SuiteEntry(Struct, frozen=True):
    """What one suite checks."""

    suite: str
    path: str
    settings: Facts = field(default_factory=dict)
    agent: Facts = field(default_factory=dict)
    cases: dict[str, Facts] = field(default_factory=dict)
    schema_version: int = VERSION
    preset: Facts = field(default_factory=dict)
    """The facts of the preset that the agent starts from. They are not stored."""

    def parts(self) -> dict[str, Facts]:
        cases = {f"case {name}": facts for name, facts in self.cases.items()}
        return {"settings": self.settings, "agent": self.agent, **cases}


Inventory = dict[str, SuiteEntry]


class Loss(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One way in which a suite checks less than before. A reason's file stores it under these names."""

    suite: str
    kind: Kind
    part: str = ""
    key: str = ""
    was: Any = None
    now: Any = None

    @property
    def place(self) -> tuple[str, str, str]:
        return self.suite, self.part, self.key

    def __str__(self) -> str:
        return f"{label(*self.place)}: {self._what_happened()}"

    def _what_happened(self) -> str:
        if self.kind == "dropped":
            return f"{shown(self.was)} dropped"
        if self.kind == "added":
            return f"{shown(self.now)} added"
        if self.kind == "changed":
            return f"{shown(self.was)} -> {shown(self.now)}"
        removed = "removed" if self.key else "removed or renamed"
        if self.was is None:
            return removed
        return f"{removed} ({shown(self.was)})"


def shown(value: object) -> str:
    if value is None:
        return "unset"
    return canonical(value)


def label(suite: str, part: str = "", key: str = "") -> str:
    words = [f"suite {suite}"]
    if part not in ("", "settings"):
        words.append(part)
    if key:
        words.append(key)
    return ", ".join(words)
