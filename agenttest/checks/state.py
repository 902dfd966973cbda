"""What the agent reported about itself in `state` events."""

from typing import Any

from agenttest.checks import loosening
from agenttest.checks.table import Finding, Sample, assertion, unless
from agenttest.checks.value_matching import contains
from agenttest.common.shapes import ANYTHING, COUNT, FLAG, NAME, map_of, some
from agenttest.common.values import as_count, brief, listing
from agenttest.evidence.observation import State, Unobserved

EXTENSIONS = map_of(map_of(ANYTHING, minProperties=1), minProperties=1)
EXTENSION_SAMPLE = Sample(
    {"euclo": {"mode": "debug", "phases": ["plan"]}},
    {"state": {"euclo.mode": "debug", "euclo.phases": ["scope", "plan"]}},
    {"state": {"euclo.mode": "debug", "euclo.phases": ["scope"]}},
)


def reported(key: str, state: State) -> Any:
    if key not in state:
        raise Unobserved(f"no state event has the key {key}. Have the agent send it; it sent {listing([*state])}")
    return state[key]


@assertion(
    "outcome.state_keys_must_exist",
    some(NAME),
    Sample(["a"], {"state": {"a": ""}}, {"state": {"b": 1}}),
    loosening.DEMANDS,
)
def state_keys_must_exist(keys: list[str], state: State) -> Finding:
    """The agent sent a state event for each of these keys."""
    return unless([f"{key} was never set" for key in keys if key not in state], f"set: {listing(keys)}")


@assertion(
    "outcome.state_key_not_empty",
    some(NAME),
    Sample(["a"], {"state": {"a": 0}}, {"state": {"a": []}}),
    loosening.DEMANDS,
)
def state_key_not_empty(keys: list[str], state: State) -> Finding:
    """The last value of each of these state keys is not null, "", [] or {}."""
    empty = [key for key in keys if state.get(key) in (None, "", [], {})]
    return unless([f"{key} is empty or was never set" for key in empty], f"not empty: {listing(keys)}")


@assertion(
    "outcome.memory_records_created",
    {**COUNT, "minimum": 1},
    Sample(2, {"state": {"memory_records_created": 3}}, {"state": {"memory_records_created": 1}}),
    loosening.KEPT,
)
def memory_records_created(least: int, state: State) -> Finding:
    """The state key `memory_records_created` is at least this number."""
    value = reported("memory_records_created", state)
    return Finding((as_count(value) or 0) >= least, f"memory_records_created was {brief(value)}")


@assertion(
    "outcome.workflow_state_updated",
    FLAG,
    Sample(True, {"state": {"workflow_state_updated": True}}, {"state": {"workflow_state_updated": False}}),
    loosening.KEPT,
)
def workflow_state_updated(_: bool, state: State) -> Finding:
    """The state key `workflow_state_updated` is true."""
    value = reported("workflow_state_updated", state)
    return Finding(value is True, f"workflow_state_updated was {brief(value)}")


@assertion(
    "outcome.workflow_has_tensions",
    some(NAME),
    Sample(["wf"], {"state": {"workflow_has_tensions": ["wf"]}}, {"state": {"workflow_has_tensions": []}}),
    loosening.KEPT,
)
def workflow_has_tensions(workflows: list[str], state: State) -> Finding:
    """The state key `workflow_has_tensions` is a list that holds each of these. For Relurpify suites."""
    value = reported("workflow_has_tensions", state)
    return Finding(contains(workflows, value), f"workflow_has_tensions was {brief(value)}")


@assertion("outcome.extensions", EXTENSIONS, EXTENSION_SAMPLE, {"*": loosening.KEPT})
def extensions(subjects: dict[str, dict[str, Any]], state: State) -> Finding:
    """For each `<subject>: {<key>: value}`, the state key `<subject>.<key>` equals a scalar or contains a list."""
    wanted = {f"{subject}.{key}": value for subject, keys in subjects.items() for key, value in keys.items()}
    wrong = [key for key in wanted if key in state and not contains(wanted[key], state[key])]
    return Finding(not wrong, "; ".join(f"{key} was {brief(reported(key, state))}" for key in wrong or wanted))
