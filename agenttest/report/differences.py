"""How two runs of one case differ in what was expected, in how badly it failed, and in its tools' arguments."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from os.path import commonprefix

from agenttest.checks import ASSERTIONS
from agenttest.checks.facts import Facts, assertion_facts, loosened, spread
from agenttest.common.values import canonical, shorten
from agenttest.report.model import Receipt

Trials = Sequence[Receipt]
_CASE_FOLDER = re.compile(r"(?:/[\w.+@-]+)*/agenttest-[0-9a-f]{12}")
_MOST_ARGUMENTS = 10


def with_status(trials: Trials, *statuses: str) -> set[str]:
    return {result["id"] for trial in trials for result in trial["assertions"] if result["status"] in statuses}


def _facts(trials: Trials) -> Facts:
    facts: Facts = {}
    for trial in trials:

        def pin(path: str, trial: Receipt = trial) -> object:  # a schema's file is in the receipt whole
            return [path, trial["inputs"].get("verify_script", "")[:12]]

        for result in trial["assertions"]:
            if (declared := ASSERTIONS.get(result["id"])) and declared.hard:
                facts |= assertion_facts(declared, result["expected"], pin)
    return facts


def loosenings(before: Trials, after: Trials) -> Iterator[tuple[str, str]]:
    """Each fact that is looser by its assertion's own rule, and how."""
    if not all(any(trial["assertions"] for trial in side) for side in (before, after)):
        return  # a case that could not start has no results to read its expectations from
    for fact, (kind, *values) in loosened(_facts(before), _facts(after)):
        was, now = ("unset" if value is None else shorten(canonical(value), 150) for value in values)
        yield fact, {"dropped": f"{was} dropped", "added": f"{now} added"}.get(kind, f"{was} -> {now}")


def worsenings(before: Trials, after: Trials) -> Iterator[str]:
    """For a case that failed both times."""
    was, now = ({trial["failure_kind"] for trial in side if trial["failure_kind"]} for side in (before, after))
    # A missed assertion is the mildest failure, and a breach of security the gravest.
    for kind in sorted(now - was):
        if kind == "security" or was == {"assertion"}:
            yield f"now fails as {kind}"
    failed, failing = with_status(before, "failed"), with_status(after, "failed")
    held = with_status(before, "passed") - with_status(before, "failed", "unobserved")
    breached = {name for name in failing - failed if name.startswith("security.")}
    for name in sorted(breached | (held & failing)):
        yield f"now fails {name}"
    old, new = (max(sum(not v.get("expected") for v in trial["violations"]) for trial in s) for s in (before, after))
    if new > old:
        yield f"violations: {old} -> {new}"


def _arguments(trials: Trials) -> dict[tuple[str, int], dict[str, set[str]]]:
    """For the nth call of each tool, the values that each argument had."""
    found: dict[tuple[str, int], dict[str, set[str]]] = {}
    for trial in trials:
        counts: Counter[str] = Counter()
        for call in trial["tool_calls"]:
            counts[call["name"]] += 1
            values = found.setdefault((call["name"], counts[call["name"]]), defaultdict(set))
            for path, value in spread("", call["args"]).items():
                values[path].add(_CASE_FOLDER.sub("<case>", canonical(value)))
    return found


def argument_changes(before: Trials, after: Trials) -> list[str]:
    old, new = _arguments(before), _arguments(after)
    lines = []
    for name, nth in filter(new.__contains__, old):
        was, now = old[name, nth], new[name, nth]
        for path in sorted(was | now):
            if was[path] != now[path]:
                first, second = _from_the_difference(*(" | ".join(sorted(s[path])) or "unset" for s in (was, now)))
                lines.append(f"{name}{path}{f' (call {nth})' if nth > 1 else ''}: {first} -> {second}")
    more = len(lines) - _MOST_ARGUMENTS
    return lines[:_MOST_ARGUMENTS] + ([f"and {more} more changed arguments"] if more > 0 else [])


def _from_the_difference(*texts: str) -> list[str]:
    common = len(commonprefix(texts))
    return [shorten(f"...{text[common - 30 :]}" if common > 60 else text, 150) for text in texts]
