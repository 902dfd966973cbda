"""Reading a baseline of version 1. What it could not have held is taken from today: neither loss nor growth."""

from agenttest.checks.facts import Facts, order_facts
from agenttest.common.values import replace
from agenttest.ratchet.facts import tidy
from agenttest.ratchet.model import VERSION, Entry, Inventory
from agenttest.ratchet.rules import ANY_CHANGE, RUNS, VERIFIED_FILES

_LATER_FACTS = (ANY_CHANGE, RUNS, VERIFIED_FILES, "upstream.", "judge.upstream", "model_script.", "tags", "timeout")


def upgraded(before: Inventory, today: Inventory) -> Inventory:
    return {
        name: _upgraded(entry, today[name]) if entry.schema_version < VERSION and name in today else entry
        for name, entry in before.items()
    }


def _upgraded(old: Entry, now: Entry) -> Entry:
    cases = {name: facts | order_facts(facts) | _later(now.cases.get(name, {})) for name, facts in old.cases.items()}
    inherited = _inherited(old.agent, now) if old.agent.get("name") == now.agent.get("name") else {}
    return replace(old, agent=tidy(old.agent | inherited | _later(now.agent)), cases=cases, schema_version=VERSION)


def _later(facts: Facts) -> Facts:
    return {key: value for key, value in facts.items() if key.startswith(_LATER_FACTS)}


def _inherited(old: Facts, now: Entry) -> Facts:
    """The presets have changed since, which is none of the project's doing."""
    found = {}
    for key, value in now.preset.items():
        if now.agent.get(key) == value:
            found[key] = value
        elif isinstance(value, list) and not key.startswith("tools."):  # the project adds to this list
            found[key] = [*value, *(item for item in old.get(key, ()) if item not in value)]
    return found
