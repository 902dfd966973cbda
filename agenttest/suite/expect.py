"""Reading the assertions under `expect`, however they are spelled."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from agenttest.checks import TIERS
from agenttest.common.values import as_dict, as_list
from agenttest.suite import relurpify
from agenttest.suite.yaml_reader import Location


class Written(NamedTuple):
    """An assertion as a suite has it, which may be unknown or invalid."""

    id: str
    """In our own spelling, as in `outcome.must_succeed`."""
    expected: Any
    place: Location
    """The keys that lead to it from `expect`."""


def written_assertions(expect: object) -> Iterator[Written]:
    """Keys that stand directly under `expect` count as outcome."""
    for key, value in as_dict(expect).items():
        if key not in TIERS:
            yield Written(f"outcome.{key}", value, (key,))
            continue
        for name, expected in as_dict(value).items():
            spelled = f"{key}.{name}"
            yield Written(relurpify.ASSERTION_IDS.get(spelled, spelled), expected, (key, name))


def case_and_turns(case: dict[str, Any]) -> list[tuple[dict[str, Any], Location]]:
    """Whatever can have an `expect`, with its place in the case."""
    found: list[tuple[dict[str, Any], Location]] = [(case, ())]
    for index, turn in enumerate(as_list(case.get("turns"))):
        found.append((as_dict(turn), ("turns", index)))
    return found
