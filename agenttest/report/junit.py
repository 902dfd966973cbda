"""JUnit XML, a testcase for each verdict. It keeps to what the schema of Jenkins' xUnit plugin allows."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from agenttest.files import write_atomically
from agenttest.report.account import Account, accounts_of
from agenttest.report.runs import Run
from agenttest.report.terminal import printable, without_directives

_CASE_CHARACTERS = 20_000
_FILE_CHARACTERS = 4_000_000
"""GitLab refuses a file of 30 MB, and a character takes up to five bytes."""


def write_junit(run: Run, path: Path) -> None:
    report, accounts = run.report, accounts_of(run.report)
    failed = sum(account.verdict["status"] == "failed" for account in accounts)
    nothing_ran = all(account.verdict["status"] == "skipped" for account in accounts)
    # Failures have half of the room to themselves.
    room, failure_room = (min(_CASE_CHARACTERS, _FILE_CHARACTERS // 2 // max(n, 1)) for n in (len(accounts), failed))
    suites: dict[str, list[Account]] = {}
    for account in accounts:
        suites.setdefault(account.verdict["suite"], []).append(account)

    root = Element("testsuites", name="agenttest", time=_seconds(report["duration_ms"]))
    for name, members in suites.items():
        receipts = [receipt for account in members for receipt in account.trials]
        suite = SubElement(root, "testsuite", name=_inert(name), file=_inert(receipts[0]["suite_path"]))
        suite.set("time", _seconds(sum(receipt["duration_ms"] for receipt in receipts)))
        suite.set("timestamp", report["started_at"][:19])
        properties = SubElement(suite, "properties")
        for key, value in [("run_id", report["run_id"]), *(("limitation", text) for text in report["limitations"])]:
            SubElement(properties, "property", name=key, value=_inert(value))
        for account in members:
            length = failure_room if account.verdict["status"] == "failed" else room
            suite.append(_testcase(account, length, already_red=failed > 0, nothing_ran=nothing_ran))
        _count(suite, ("failures", "errors", "skipped"))
    _count(root, ("failures", "errors"))
    indent(root)
    write_atomically(path, tostring(root, encoding="utf-8", xml_declaration=True) + b"\n")


def _testcase(account: Account, length: int, already_red: bool, nothing_ran: bool) -> Element:
    verdict = account.verdict
    name = verdict["name"] + ("" if verdict["model"] == "default" else f" [{verdict['model']}]")
    case = Element("testcase", classname=_inert(verdict["suite"]), name=_inert(name))
    case.set("time", _seconds(sum(receipt["duration_ms"] for receipt in account.trials)))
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
        element = SubElement(case, tag, type=kind, message=_inert(account.gist()))
    element.text = _inert(account.text(length))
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
