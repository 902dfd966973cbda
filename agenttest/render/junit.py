"""JUnit XML, a testcase for each verdict. It keeps to what the schema of Jenkins' xUnit plugin allows."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from agenttest.common.files import write_atomically
from agenttest.common.values import brief, shorten
from agenttest.render.terminal import printable, without_directives
from agenttest.render.verdict_text import VerdictTrials, verdicts_with_trials
from agenttest.report.runs import Run

_CASE_CHARACTERS = 20_000
_FILE_CHARACTERS = 4_000_000
"""GitLab refuses a file of 30 MB, and a character takes up to five bytes."""


def write_junit(run: Run, path: Path) -> None:
    report, entries = run.report, verdicts_with_trials(run.report)
    failed = sum(entry.verdict["status"] == "failed" for entry in entries)
    nothing_ran = all(entry.verdict["status"] == "skipped" for entry in entries)
    # Failures have half of the room to themselves.
    room, failure_room = (min(_CASE_CHARACTERS, _FILE_CHARACTERS // 2 // max(n, 1)) for n in (len(entries), failed))
    suites: dict[str, list[VerdictTrials]] = {}
    for entry in entries:
        suites.setdefault(entry.verdict["suite"], []).append(entry)

    root = Element("testsuites", name="agenttest", time=_seconds(report["duration_ms"]))
    for name, members in suites.items():
        receipts = [receipt for entry in members for receipt in entry.trials]
        suite = SubElement(root, "testsuite", name=_inert(name), file=_inert(receipts[0]["suite_path"]))
        suite.set("time", _seconds(sum(receipt["duration_ms"] for receipt in receipts)))
        suite.set("timestamp", report["started_at"][:19])
        properties = SubElement(suite, "properties")
        for key, value in [("run_id", report["run_id"]), *(("limitation", text) for text in report["limitations"])]:
            SubElement(properties, "property", name=key, value=_inert(value))
        for entry in members:
            for key, value in _row_properties(entry, room):
                SubElement(properties, "property", name=_inert(key), value=_inert(value))
            length = failure_room if entry.verdict["status"] == "failed" else room
            suite.append(_testcase(entry, length, already_red=failed > 0, nothing_ran=nothing_ran))
        _count(suite, ("failures", "errors", "skipped"))
    _count(root, ("failures", "errors"))
    indent(root)
    write_atomically(path, tostring(root, encoding="utf-8", xml_declaration=True) + b"\n")


def _row_properties(entry: VerdictTrials, room: int) -> Iterator[tuple[str, str]]:
    """They stand in the suite, since the schema allows a testcase none."""
    row = entry.trials[0].get("row", {}) if entry.trials else {}
    for column, cell in row.items():
        key, value = f"{entry.verdict['name']}.row.{column}", shorten(cell) if isinstance(cell, str) else brief(cell)
        if (room := room - len(key + value)) >= 0:
            yield key, value


def _testcase(entry: VerdictTrials, length: int, already_red: bool, nothing_ran: bool) -> Element:
    verdict = entry.verdict
    name = verdict["name"] + ("" if verdict["model"] == "default" else f" [{verdict['model']}]")
    case = Element("testcase", classname=_inert(verdict["suite"]), name=_inert(name))
    case.set("time", _seconds(sum(receipt["duration_ms"] for receipt in entry.trials)))
    if verdict["status"] == "passed":
        element = SubElement(case, "system-out")
    else:
        tag = {
            "failed": "error" if verdict["failure_kind"] == "infra" else "failure",
            # Servers show skips as green, which a run that checked nothing or was cut short is not.
            "skipped": "error" if nothing_ran else "skipped",
            "cancelled": "skipped" if already_red else "error",
        }[verdict["status"]]
        kind = verdict["failure_kind"] or verdict["status"]
        element = SubElement(case, tag, type=kind, message=_inert(entry.gist()))
    element.text = _inert(entry.text(length))
    return case


def _count(parent: Element, totals: Sequence[str]) -> None:
    parent.set("tests", str(len(parent.findall(".//testcase"))))
    for total in totals:
        parent.set(total, str(len(parent.findall(f".//testcase/{total.removesuffix('s')}"))))


def _seconds(milliseconds: int) -> str:
    return f"{milliseconds / 1000:.3f}"


def _inert(text: str) -> str:
    """XML 1.0 cannot hold control characters."""
    return without_directives(printable(text))
