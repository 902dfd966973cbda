"""The losses and the growth between two inventories."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from agenttest.checks.facts import Facts, value_before
from agenttest.checks.loosening import Change
from agenttest.common.values import canonical
from agenttest.ratchet.model import Inventory, Loss, label
from agenttest.ratchet.rules import rule_for
from agenttest.ratchet.upgrade import upgraded


def losses(before: Inventory, after: Inventory) -> list[Loss]:
    found = []
    for name, entry in sorted(upgraded(before, after).items()):
        if name not in after:
            found.append(Loss(name, "removed", was=entry.path))
            continue
        parts = after[name].parts()
        for part, facts in entry.parts().items():
            if part not in parts:
                found.append(Loss(name, "removed", part))
                continue
            for key in _differing(facts, parts[part]):
                found += [Loss(name, kind, part, key, was, now) for kind, was, now in _looser(key, facts, parts[part])]
    return found


def _differing(before: Facts, after: Facts) -> list[str]:
    if canonical(before) == canonical(after):
        return []
    return [key for key in sorted(before | after) if canonical(before.get(key)) != canonical(after.get(key))]


def _looser(key: str, before: Facts, after: Facts) -> Iterator[Change]:
    """The key's rule, given what an unset key stood for beside the other facts."""
    was = value_before(key, before)
    if was is None and key.startswith("tools."):
        # A tool's own entry hides the globs that used to map it.
        globs = [glob for glob in before if glob.startswith("tools.") and fnmatchcase(key, glob)]
        was = sorted({name for glob in globs for name in before[glob]})
    elif key == "sandbox.read" and "sandbox" not in before:
        return iter(())  # any sandbox shows less than none
    return rule_for(key).looser(was, after.get(key))


def growth(before: Inventory, after: Inventory) -> Iterator[str]:
    """Every difference that is no loss."""
    before = upgraded(before, after)
    for name, entry in sorted(after.items()):
        if name not in before:
            yield f"{label(name)} ({entry.path})"
            continue
        if entry.path != before[name].path:
            yield f"{label(name)}: moved to {entry.path}"
        parts = before[name].parts()
        for part, facts in entry.parts().items():
            if part not in parts:
                yield label(name, part)
                continue
            for key in _differing(parts[part], facts):
                if not any(_looser(key, parts[part], facts)):
                    yield f"{label(name, part, key)}: now {canonical(facts[key]) if key in facts else 'unset'}"
