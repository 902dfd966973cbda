"""For each fact, which changes loosen it. An assertion declares its own rule; the other facts have theirs here."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from agenttest.checks import ASSERTIONS, loosening
from agenttest.checks.loosening import Change, Rule, unless, within

ANY_CHANGE = "key."
"""Starts the name of a fact for a key that has no rule of its own."""


def _sources(was: Any, now: Any) -> Iterator[Change]:
    """Unset means every file that git does not ignore."""
    if was is None and now is not None:
        yield "changed", was, now
    elif now is not None:
        yield from (("dropped", glob, None) for glob in was if not any(within(glob, new) for new in now))


_RULES = {
    **dict.fromkeys(("tier", "manifest", f"{ANY_CHANGE}*"), loosening.FIXED),
    **dict.fromkeys(
        ("quarantined", "skip", "allow_skip", "model_script", "reports_tools"), unless(lambda was, now: now is None)
    ),
    "recording": unless(lambda was, now: now not in ("live", "record") and was != "replay"),
    **dict.fromkeys(("repeat", "min_pass_rate"), loosening.AT_LEAST),
    "budget.*": loosening.AT_MOST,
    "sources": Rule(_sources, "set"),
    **dict.fromkeys(("ignore_changes", "sandbox.read"), loosening.EXCUSED_PATHS),
    **dict.fromkeys(("requires.executables", "side_calls", "ignore_*"), loosening.EXCUSES),
    # Each rule works on what the one before it left.
    "normalize": replace(loosening.EXCUSES, items="sequence"),
    **dict.fromkeys(("models", "tapes", "faults", "tools.*"), loosening.DEMANDS),
}


@cache
def rule_for(fact: str) -> Rule:
    """A fact with no rule may only be added."""
    rules = _RULES | {name: rule for declared in ASSERTIONS.values() for name, rule in declared.rules.items()}
    return rules.get(fact) or next((rule for glob, rule in rules.items() if fnmatchcase(fact, glob)), loosening.KEPT)
