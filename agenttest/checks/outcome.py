"""How the agent ended, and what it left on the disk."""

from typing import Any

from agenttest.checks import loosening
from agenttest.checks.table import Finding, Sample, assertion, unless
from agenttest.common import globs
from agenttest.common.files import decode_text
from agenttest.common.placeholders import readings, values_of
from agenttest.common.shapes import FLAG, INNER_PATH, NAME, choice, record, some
from agenttest.common.values import brief, listing
from agenttest.evidence.observation import (
    STATUSES,
    Change,
    Disk,
    Ending,
    Unobserved,
)

_OK = {"ending": Ending(0, "ok")}
_UNCHANGED = {"disk": Disk((), lambda _: None)}
_EXCUSES_A_FAILURE = loosening.allowing_only(lambda was, now: was is None and now in (0, "ok"))
_CHANGED = {"disk": Disk([Change("src/a.py", "modified")], lambda _: None)}


def _changed(disk: Disk) -> str:
    return f"changed: {listing([str(change) for change in disk.changes])}" if disk.changes else "no file changed"


def _as_changes_are_named(pattern: str) -> list[str]:
    workspace = globs.escape(values_of(pattern).get("workspace", ""))
    forms = readings(pattern, globs.escape)
    return [*forms, *(form.removeprefix(f"{workspace}/") for form in forms if workspace)]


def _ending(ending: Ending) -> str:
    if ending.service and ending.exit_code is not None:
        return f"status {ending.status}" if ending.status else "the server gave no whole answer"
    return (
        "the agent was stopped" if ending.exit_code is None else f"exit code {ending.exit_code}, status {ending.status}"
    )


@assertion("outcome.must_succeed", FLAG, Sample(True, _OK, {"ending": Ending(0, "unverified")}), loosening.KEPT)
def must_succeed(_: bool, ending: Ending) -> Finding:
    """The agent exited 0, or its server replied, with status `ok`. `false` asserts nothing."""
    return Finding(ending.exit_code == 0 and ending.status == "ok", _ending(ending))


@assertion(
    "outcome.status", choice(*STATUSES), Sample("failed", {"ending": Ending(1, "failed")}, _OK), _EXCUSES_A_FAILURE
)
def status(expected: str, ending: Ending) -> Finding:
    """The agent reported this status. With no result event, exit 0 means `ok`."""
    if ending.status is None:
        raise Unobserved("the agent reported no status. Have it send a result event, or assert exit_code")
    return Finding(ending.status == expected, _ending(ending))


@assertion(
    "outcome.exit_code",
    {"type": "integer", "minimum": -64, "maximum": 255},
    Sample(3, {"ending": Ending(3, None)}, _OK),
    _EXCUSES_A_FAILURE,
)
def exit_code(expected: int, ending: Ending) -> Finding:
    """The agent exited with this code. -N means that signal N ended it."""
    if ending.service:
        raise Unobserved("a server has no exit code for a request. Assert status or must_succeed")
    return Finding(ending.exit_code == expected, _ending(ending))


@assertion("outcome.no_file_changes", FLAG, Sample(True, _UNCHANGED, _CHANGED), loosening.KEPT)
def no_file_changes(_: bool, disk: Disk) -> Finding:
    """Nothing watched changed in content, mode, kind or link target, `ignore_changes` aside."""
    return Finding(not disk.changes, _changed(disk))


@assertion(
    "outcome.files_changed",
    some(NAME),
    Sample(["**/*.py"], _CHANGED, {"disk": Disk([Change("a.txt", "added")], lambda _: None)}),
    loosening.DEMANDS,
)
def files_changed(patterns: list[str], disk: Disk) -> Finding:
    """Each of these globs matches a changed path."""
    paths = [change.path for change in disk.changes]
    unmatched = [pattern for pattern in patterns if not any(map(globs.matcher(_as_changes_are_named(pattern)), paths))]
    lead = f"no change matches {listing(unmatched)}; " if unmatched else ""
    return Finding(not unmatched, lead + _changed(disk))


def _one_demand_each(entries: list[dict[str, Any]], _pin: object) -> list[dict[str, str]]:
    """So that another text in the same file is growth."""
    texts = [
        {"path": e["path"], how: text}
        for e in entries
        for how in ("contains", "not_contains")
        for text in e.get(how, ())
    ]
    return [*({"path": entry["path"]} for entry in entries), *texts]


@assertion(
    "outcome.files_contain",
    some(record("path", path=INNER_PATH, contains=some(NAME), not_contains=some(NAME))),
    Sample(
        [{"path": "a.py", "contains": ["new"], "not_contains": ["old"]}],
        {"disk": Disk((), {"a.py": b"new"}.get)},
        {"disk": Disk((), {"a.py": b"new old"}.get)},
    ),
    loosening.DEMANDS,
    _one_demand_each,
)
def files_contain(entries: list[dict[str, Any]], disk: Disk) -> Finding:
    """Each `path` is a file in the workspace with every text of `contains` and none of `not_contains`."""
    faults = []
    for entry in entries:
        path, data = entry["path"], disk.read_file(entry["path"])
        if data is None:
            faults.append(f"{path} is not a file in the workspace")
            continue
        contents = _contents(data)
        for key, wanted, fault in (("contains", True, "lacks"), ("not_contains", False, "contains")):
            for text in entry.get(key, ()):
                if any(reading in content for content in contents for reading in readings(text)) != wanted:
                    faults.append(f"{path} {fault} {brief(text)}")
    return unless(faults, f"as expected: {listing([entry['path'] for entry in entries])}")


def _contents(data: bytes) -> list[str]:
    """The bytes as they are, and as text when they are UTF-16 or have CRLF line ends."""
    try:
        return [data.decode(errors="replace"), decode_text(data)]
    except UnicodeDecodeError:
        return [data.decode(errors="replace")]
