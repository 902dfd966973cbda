"""How the agent ended, and what it left on the disk."""

from typing import Any

from agenttest.checks.table import Finding, Sample, assertion, unless
from agenttest.common import globs
from agenttest.common.files import decode_text
from agenttest.common.shapes import FLAG, INNER_PATH, NAME, choice, record, some
from agenttest.common.values import brief, listing
from agenttest.evidence.observation import Change, Observation, Unobserved

STATUSES = ("ok", "unverified", "failed")
_CHANGED = {"changes": [Change("src/a.py", "modified")]}


def _changed(seen: Observation) -> str:
    return f"changed: {listing([str(change) for change in seen.changes])}" if seen.changes else "no file changed"


def _ending(seen: Observation) -> str:
    return "the agent was stopped" if seen.exit_code is None else f"exit code {seen.exit_code}, status {seen.status}"


@assertion("outcome.must_succeed", FLAG, Sample(True, {}, {"status": "unverified"}))
def must_succeed(_: bool, seen: Observation) -> Finding:
    """The agent exited 0 with status `ok`. `false` asserts nothing."""
    return Finding(seen.exit_code == 0 and seen.status == "ok", _ending(seen))


@assertion("outcome.status", choice(*STATUSES), Sample("failed", {"status": "failed"}, {}))
def status(expected: str, seen: Observation) -> Finding:
    """The agent reported this status. With no result event, exit 0 means `ok`."""
    if seen.status is None:
        raise Unobserved("the agent reported no status. Have it send a result event, or assert exit_code")
    return Finding(seen.status == expected, _ending(seen))


@assertion("outcome.exit_code", {"type": "integer", "minimum": -64, "maximum": 255}, Sample(3, {"exit_code": 3}, {}))
def exit_code(expected: int, seen: Observation) -> Finding:
    """The agent exited with this code. -N means that signal N ended it."""
    return Finding(seen.exit_code == expected, _ending(seen))


@assertion("outcome.no_file_changes", FLAG, Sample(True, {}, _CHANGED))
def no_file_changes(_: bool, seen: Observation) -> Finding:
    """Nothing watched changed in content, mode, kind or link target, `ignore_changes` aside."""
    return Finding(not seen.changes, _changed(seen))


@assertion("outcome.files_changed", some(NAME), Sample(["**/*.py"], _CHANGED, {"changes": [Change("a.txt", "added")]}))
def files_changed(patterns: list[str], seen: Observation) -> Finding:
    """Each of these globs matches a changed path."""
    paths = [change.path for change in seen.changes]
    unmatched = [pattern for pattern in patterns if not any(map(globs.matcher([pattern]), paths))]
    lead = f"no change matches {listing(unmatched)}; " if unmatched else ""
    return Finding(not unmatched, lead + _changed(seen))


@assertion(
    "outcome.files_contain",
    some(record("path", path=INNER_PATH, contains=some(NAME), not_contains=some(NAME))),
    Sample(
        [{"path": "a.py", "contains": ["new"], "not_contains": ["old"]}],
        {"read_file": {"a.py": b"new"}.get},
        {"read_file": {"a.py": b"new old"}.get},
    ),
)
def files_contain(entries: list[dict[str, Any]], seen: Observation) -> Finding:
    """Each `path` is a file in the workspace with every text of `contains` and none of `not_contains`."""
    faults = []
    for entry in entries:
        path, data = entry["path"], seen.read_file(entry["path"])
        if data is None:
            faults.append(f"{path} is not a file in the workspace")
            continue
        readings = _readings(data)
        for key, wanted, fault in (("contains", True, "lacks"), ("not_contains", False, "contains")):
            for text in entry.get(key, ()):
                if any(text in reading for reading in readings) != wanted:
                    faults.append(f"{path} {fault} {brief(text)}")
    return unless(faults, f"as expected: {listing([entry['path'] for entry in entries])}")


def _readings(data: bytes) -> list[str]:
    """The bytes as they are, and as text when they are UTF-16 or have CRLF line ends."""
    try:
        return [data.decode(errors="replace"), decode_text(data)]
    except UnicodeDecodeError:
        return [data.decode(errors="replace")]
