"""What the ratchet compares, and what it finds."""

from typing import Any

from msgspec import Struct, field

from agenttest.checks.facts import Facts
from agenttest.checks.loosening import Kind
from agenttest.common.values import canonical

VERSION = 2
"""Of a suite's baseline. Version 1 holds fewer facts: see upgrade.py."""


class Entry(Struct, frozen=True):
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


Inventory = dict[str, Entry]


class Loss(Struct, frozen=True):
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
        was, now = ("unset" if value is None else canonical(value) for value in (self.was, self.now))
        what = {
            "removed": ("removed" if self.key else "removed or renamed") + ("" if self.was is None else f" ({was})"),
            "dropped": f"{was} dropped",
            "added": f"{now} added",
            "changed": f"{was} -> {now}",
        }[self.kind]
        return f"{label(*self.place)}: {what}"


def label(suite: str, part: str = "", key: str = "") -> str:
    return ", ".join(filter(None, (f"suite {suite}", "" if part == "settings" else part, key)))
