"""Reading a baseline of version 1, which holds fewer facts. No other module knows how it differs from today's."""

from agenttest.checks.facts import Facts, order_facts
from agenttest.common.values import replace
from agenttest.ratchet.facts import tidy
from agenttest.ratchet.model import VERSION, Inventory, SuiteEntry
from agenttest.ratchet.rules import ANY_CHANGE, RUNS, VERIFIED_FILES

OUTDATED_NOTE = (
    "note: the baseline is from an earlier version, and does not guard setup commands, scripts or how the "
    "agent is started. To guard them: agenttest ratchet --update"
)
_LATER_FACTS = (ANY_CHANGE, RUNS, VERIFIED_FILES, "upstream.", "judge.upstream", "model_script.", "tags", "timeout")


def is_outdated(stored: Inventory) -> bool:
    return any(entry.schema_version < VERSION for entry in stored.values())


def upgraded(stored: Inventory, today: Inventory) -> Inventory:
    """What an old entry could not have held is taken from today, so that it is neither loss nor growth."""
    inventory = dict(stored)
    for name, entry in stored.items():
        if entry.schema_version < VERSION and name in today:
            inventory[name] = _upgraded_entry(entry, today[name])
    return inventory


def _upgraded_entry(old: SuiteEntry, now: SuiteEntry) -> SuiteEntry:
    cases = {name: facts | order_facts(facts) | _later(now.cases.get(name, {})) for name, facts in old.cases.items()}
    agent = old.agent | _inherited(old.agent, now) | _later(now.agent)
    return replace(old, agent=tidy(agent), cases=cases, schema_version=VERSION)


def _later(facts: Facts) -> Facts:
    return {key: value for key, value in facts.items() if key.startswith(_LATER_FACTS)}


def _inherited(old_agent: Facts, now: SuiteEntry) -> Facts:
    """The facts that the agent has from its preset. The presets have changed, which is none of the project's doing."""
    if old_agent.get("name") != now.agent.get("name"):
        return {}
    found = {}
    for key, value in now.preset.items():
        if now.agent.get(key) == value:
            found[key] = value
        elif isinstance(value, list) and not key.startswith("tools."):  # the project adds to this list
            own_items = [item for item in old_agent.get(key, ()) if item not in value]
            found[key] = value + own_items
    return found
