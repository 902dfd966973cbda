"""A run as one page that needs no network. The templates, the style and the script are in page/."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from agenttest.common.files import replacing
from agenttest.common.values import dollars, shorten
from agenttest.errors import ExitCode
from agenttest.render.commands import Options, Selected, needs_recording, record_commands, rerun_command
from agenttest.render.explain import STATUS, failures_in_order, is_ban, last_words
from agenttest.render.html_trial import TrialView
from agenttest.render.terminal import printable
from agenttest.render.total import Spent, Usage, pays
from agenttest.report.model import Receipt, Report, Verdict, count_of, trials_by_verdict, verdict_key
from agenttest.report.runs import Run
from agenttest.report.tally import Outcome, exit_code_of, verdicts_of
from agenttest.report.validator import report_problems

if TYPE_CHECKING:
    from jinja2 import Environment

_ASSETS = Path(__file__).with_name("page")
_ORDER = ("failed", "cancelled", "skipped", "passed")
_PAGE_TEXT = 16_000_000
_TRIAL_TEXT = (4_000, 100_000)
"""The least and the most characters for a trial that did not fail."""
_FAILURE_WEIGHT = 4


def write_html(run: Run, path: Path) -> None:
    style, script = ((_ASSETS / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    policy = f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}"
    assets = {"style": style, "script": script, "policy": f"{policy}; base-uri 'none'; form-action 'none'"}
    template = _environment().get_template("page.html.j2")
    with replacing(path, durable=False) as file:
        file.writelines(piece.encode() for piece in template.generate(**assets, **_page(run)))


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _page(run: Run) -> dict[str, Any]:
    report, receipts = run.report, run.report["cases"]
    # From the receipts, so that the page agrees with itself. Stored verdicts that differ are among the problems.
    planned = verdicts_of(map(Outcome.of, receipts))
    verdicts = sorted(planned, key=lambda v: (_ORDER.index(v["status"]), v["passes"] == v["trials"]))
    problems = _problems(run)
    weight = sum(map(_weight, receipts)) or 1
    share = max(_TRIAL_TEXT[0], min(_TRIAL_TEXT[1], _PAGE_TEXT // weight))
    trials = trials_by_verdict(receipts)
    return {
        "report": report,
        "banner": _banner(report, verdicts, problems),
        "problems": problems,
        "counts": Counter(verdict["status"] for verdict in verdicts),
        "spent": _spent(receipts),
        "judging": _spent([receipt["judge"] for receipt in receipts if "judge" in receipt]),
        "simulating": _spent([receipt["user"] for receipt in receipts if "user" in receipt]),
        "paid": _paid(receipts),
        "verdicts": verdicts,
        "suites": {name: index for index, name in enumerate(dict.fromkeys(v["suite"] for v in planned))},
        "models": {name: index for index, name in enumerate(dict.fromkeys(v["model"] for v in planned))},
        "grid": _grid(verdicts),
        "trials_of": lambda verdict: sorted(trials[verdict_key(verdict)], key=lambda r: _ORDER.index(r["status"])),
        "view_of": lambda receipt: TrialView(run, receipt, share * _weight(receipt)),
        "commands": partial(_commands, options=report["options"]),
        "anchor": partial(_anchor, models=Counter(verdict_key(verdict)[:2] for verdict in verdicts)),
    }


def _anchor(verdict: Verdict, models: Counter[tuple[str, str]]) -> str:
    """By name, so that a link holds for the page of a later run too."""
    key = verdict_key(verdict)
    return "/".join(quote(part, safe=":", errors="backslashreplace") for part in key[: 2 + (models[key[:2]] > 1)])


def _commands(receipt: Receipt, options: Options) -> Iterator[tuple[str, str]]:
    case = Selected.of(receipt)
    for command in record_commands([case] * needs_recording(receipt), Path.cwd(), options):
        yield "If the change is meant, record it again", command
    if receipt["status"] == "failed":
        yield "Run it again", rerun_command(case, Path.cwd(), options)


def _gist(receipt: Receipt) -> str:
    """For a closed row."""
    crash = last_words(receipt) if receipt["failure_kind"] != "security" else ""
    return crash or (receipt["error"] or receipt["skip_reason"] or "").partition("\n")[0]


def _problems(run: Run) -> list[str]:
    try:
        return report_problems(run, part_of_a_whole="shard" in run.report)
    except OSError as error:
        return [f"an artifact cannot be read, so the report was not checked: {error.strerror}"]


def _weight(receipt: Receipt) -> int:
    return _FAILURE_WEIGHT if receipt["status"] == "failed" else 1


def _banner(report: Report, verdicts: Sequence[Verdict], problems: Sequence[str]) -> tuple[str, str]:
    """A tone and a title. Only a finished, consistent run in which something passed is green."""
    count, code = Counter(verdict["status"] for verdict in verdicts), exit_code_of(verdicts)
    of_all = f"of {len(verdicts):,} case{'' if len(verdicts) == 1 else 's'}"
    unfinished = not report["complete"] or count["cancelled"]
    if count["failed"]:
        return "failed", f"{count['failed']:,} {of_all} failed{'; the run is unfinished' if unfinished else ''}"
    if unfinished:
        return "warning", "The run is unfinished"
    if code != ExitCode.OK:
        return "warning", "No case ran"
    if problems:
        return "warning", "This report cannot be relied on"
    return "passed", f"{count['passed']:,} {of_all} passed"


def _spent(records: Sequence[Any]) -> dict[str, Any]:
    """Sums over receipts or judgings. A sum that leaves out some calls is marked as a lower bound."""
    usage = Usage()
    for record in records:
        usage.add(record, unseen=record.get("http") == "running")
    return {"calls": usage.calls, "tokens": usage.shown_tokens("≥ "), "cost": usage.shown_cost("≥ ")}


def _paid(receipts: Sequence[Receipt]) -> str | None:
    """As on the console. None where that is just the agent's cost."""
    if all(pays(receipt) and not receipt.keys() & {"judge", "user", "paid"} for receipt in receipts):
        return None
    paid = Spent(receipts).paid
    return (paid.shown_cost("≥ ") or "unknown") if paid.callers else "nothing"


def _grid(verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """The cases that ran with several models."""
    cells: dict[tuple[str, str], dict[str, Verdict]] = {}
    for verdict in verdicts:
        cells.setdefault((verdict["suite"], verdict["name"]), {})[verdict["model"]] = verdict
    rows = {case: row for case, row in cells.items() if len(row) > 1}
    return {"rows": rows, "models": sorted({model for row in rows.values() for model in row})}


def _time(milliseconds: int) -> str:
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


def _diff_lines(text: str, in_hunk: bool) -> Iterator[tuple[str, str]]:
    """Each line with its class. `--- x` is a heading only before a hunk: inside one it is a removed `-- x`."""
    for line in text.split("\n"):
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("#"))
        if not in_hunk:
            yield "head" if line.startswith(("#", "--- ", "+++ ")) else "", line
        else:
            yield {"+": "add", "-": "del", "@": "hunk"}.get(line[:1], ""), line


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    def legible(value: Any) -> Any:
        """Every value passes here before it is escaped. Markup, a subclass, is what the templates made themselves."""
        return printable(value) if type(value) is str else value

    def as_content(text: str) -> Any:
        """Between tags quotes need no escape, and without one the text can be found with grep."""
        escaped = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return environment.filters["safe"](escaped)

    environment = Environment(
        loader=FileSystemLoader(_ASSETS),
        autoescape=True,
        finalize=legible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        content=as_content, usd=dollars, time=_time, diff_lines=_diff_lines, shorten=shorten, number="{:,}".format
    )
    environment.globals.update(
        STATUS=STATUS, count_of=count_of, failures_in_order=failures_in_order, gist=_gist, is_ban=is_ban
    )
    return environment
