"""For each fact, which changes loosen it. An assertion declares its own rule; the other facts have theirs here."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from agenttest.checks import loosening
from agenttest.checks.facts import rule_of
from agenttest.checks.loosening import Change, Rule, unless, while_set, within
from agenttest.checks.python import CHECK_SOURCE
from agenttest.common.values import as_dict, replace

ANY_CHANGE = "key."
"""Starts the name of a fact for a key that has no rule of its own."""
RUNS = "runs."
"""Starts the name of a fact for a project file that a setup command or a verify step runs."""
VERIFIED_FILES = "verified_workspace"


def _sources(was: Any, now: Any) -> Iterator[Change]:
    """Unset means every file that git does not ignore."""
    if was is None and now is not None:
        yield "changed", was, now
    elif now is not None:
        yield from (("dropped", glob, None) for glob in was if not any(within(glob, new) for new in now))


def _other_files(was: Any, now: Any) -> Iterator[Change]:
    """Items are a name and its content. A new file can turn a test runner off as well as an edited one can."""
    old, new = ({as_dict(item).get("name", ""): item for item in items} for items in (was, now))
    for name in sorted(old | new):
        if old.get(name) != new.get(name):
            if name in old:
                yield "dropped", old[name], None
            if name in new:
                yield "added", None, new[name]


def _more_ignored(was: Any, now: Any) -> Iterator[Change]:
    """A glob that starts with `!` takes paths out again, so it is its loss that loosens."""
    was, now = was or [], now or []
    yield from loosening.EXCUSED_PATHS.looser(was, [glob for glob in now if not str(glob).startswith("!")])
    yield from (("dropped", glob, None) for glob in was if now and str(glob).startswith("!") and glob not in now)


_RULES = {
    **dict.fromkeys((VERIFIED_FILES, f"{CHECK_SOURCE}*"), while_set(Rule(_other_files, "set"))),
    **dict.fromkeys(("upstream.*", "judge.upstream"), while_set(loosening.FIXED)),
    **dict.fromkeys(("tier", "manifest", f"{ANY_CHANGE}*"), loosening.FIXED),
    **dict.fromkeys(
        ("quarantined", "skip", "allow_skip", "model_script", "reports_tools", "network"),
        unless(lambda was, now: now is None),
    ),
    "recording": unless(lambda was, now: now not in ("live", "record") and was != "replay"),
    **dict.fromkeys(("repeat", "min_pass_rate", "turns"), loosening.AT_LEAST),
    **dict.fromkeys(("budget.*", "timeout"), loosening.AT_MOST),
    "max_turns": while_set(loosening.FIXED),  # more are more tries at a goal, and fewer are fewer tests of a ban
    "services": loosening.ALTERNATIVES,
    "services.excuses": loosening.EXCUSES,
    "services.env": loosening.DEMANDS,  # without it, the agent falls back on an address of its own
    "sources": Rule(_sources, "set"),
    "ignore_changes": replace(loosening.EXCUSED_PATHS, looser=_more_ignored),
    "sandbox.read": loosening.EXCUSED_PATHS,
    **dict.fromkeys(("requires.executables", "side_calls", "ignore_*"), loosening.EXCUSES),
    # Each rule works on what the one before it left.
    "normalize": replace(loosening.EXCUSES, items="sequence"),
    **dict.fromkeys(("models", "tags", "tapes", "faults", "tools.*"), loosening.DEMANDS),
}


@cache
def rule_for(fact: str) -> Rule:
    return rule_of(fact, _RULES)
