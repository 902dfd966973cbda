"""How two runs of one case differ in what was expected, in how badly it failed, and in what its tools did."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from os.path import commonprefix

from agenttest.checks import ASSERTIONS
from agenttest.checks.facts import Facts, assertion_facts, loosened, spread
from agenttest.checks.python import CHECK_SOURCE
from agenttest.checks.table import without_turn
from agenttest.common.values import canonical, shorten
from agenttest.report.model import Receipt
from agenttest.report.requests import count_changes, request_name, request_values

Trials = Sequence[Receipt]
Calls = list[tuple[str, object]]
_CASE_FOLDER = re.compile(r"(?:/[\w.+@-]+)*/agenttest-[0-9a-f]{12}")
_MOST_ARGUMENTS = 10


def with_status(trials: Trials, *statuses: str) -> set[str]:
    return {result["id"] for trial in trials for result in trial["assertions"] if result["status"] in statuses}


def _facts(trials: Trials) -> Facts:
    facts: Facts = {}
    for trial in trials:
        facts |= {name: digest[:12] for name, digest in trial["inputs"].items() if name.startswith(CHECK_SOURCE)}

        def pin(path: str, trial: Receipt = trial) -> object:  # a schema's file is in the receipt whole
            return [path, trial["inputs"].get("verify_script", "")[:12]]

        for result in trial["assertions"]:
            if (declared := ASSERTIONS.get(without_turn(result["id"]))) and declared.hard:
                turn = result["id"].removesuffix(declared.id)
                facts |= {turn + k: value for k, value in assertion_facts(declared, result["expected"], pin).items()}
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
    breached = {name for name in failing - failed if without_turn(name).startswith("security.")}
    for name in sorted(breached | (held & failing)):
        yield f"now fails {name}"
    old, new = (max(sum(not v.get("expected") for v in trial["violations"]) for trial in s) for s in (before, after))
    if new > old:
        yield f"violations: {old} -> {new}"


def _tool_calls(trial: Receipt) -> Calls:
    return [(call["name"], call["args"]) for call in trial["tool_calls"]]


def _requests(trial: Receipt) -> Calls:
    return [(f"{request_name(request)} ", request_values(request)) for request in trial.get("requests", ())]


def _arguments(trials: Trials, calls_of: Callable[[Receipt], Calls]) -> dict[tuple[str, int], dict[str, set[str]]]:
    """For the nth call of each name, the values that each argument had."""
    found: dict[tuple[str, int], dict[str, set[str]]] = {}
    for trial in trials:
        counts: Counter[str] = Counter()
        for name, args in calls_of(trial):
            counts[name] += 1
            values = found.setdefault((name, counts[name]), defaultdict(set))
            for path, value in spread("", args).items():
                values[path].add(_CASE_FOLDER.sub("<case>", canonical(value)))
    return found


def request_changes(before: Trials, after: Trials) -> list[str]:
    trials = [*before, *after]
    tapes = {trial["tape"]["sha256"] if "tape" in trial and trial["status"] == "passed" else None for trial in trials}
    taped = all(request["source"] == "tape" for trial in trials for request in trial.get("requests", ()))
    only_noise = taped and len(tapes) == 1 and None not in tapes  # every request matched the same tape
    lines = _first(count_changes(before, after), "counts")
    lines += [] if only_noise else [line.replace(" .", " ", 1) for line in argument_changes(before, after, _requests)]
    cut = [
        {whole["count"] for trial in s if (whole := trial.get("listings", {}).get("requests"))} for s in (before, after)
    ]
    if cut[0] != cut[1]:
        lines.append("requests: the counts differ, and the receipts hold only the start of the list")
    return lines


def argument_changes(before: Trials, after: Trials, calls_of: Callable[[Receipt], Calls] = _tool_calls) -> list[str]:
    old, new = _arguments(before, calls_of), _arguments(after, calls_of)
    lines = []
    for name, nth in filter(new.__contains__, old):
        was, now = old[name, nth], new[name, nth]
        for path in sorted(was | now):
            if was[path] != now[path]:
                first, second = _from_the_difference(*(" | ".join(sorted(s[path])) or "unset" for s in (was, now)))
                lines.append(f"{name}{path}{f' (call {nth})' if nth > 1 else ''}: {first} -> {second}")
    return _first(lines, "arguments")


def _first(lines: list[str], what: str) -> list[str]:
    more = len(lines) - _MOST_ARGUMENTS
    return lines[:_MOST_ARGUMENTS] + ([f"and {more} more changed {what}"] if more > 0 else [])


def _from_the_difference(*texts: str) -> list[str]:
    common = len(commonprefix(texts))
    return [shorten(f"...{text[common - 30 :]}" if common > 60 else text, 150) for text in texts]
