"""One receipt in words."""

import glob
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from agenttest.checks.table import failure_kind_of
from agenttest.common.project import shown_path
from agenttest.common.values import brief, listing
from agenttest.plan.options import CONDITIONS, as_flags
from agenttest.render.terminal import Segment, quoted
from agenttest.render.turns import turn_facts, turn_lines
from agenttest.report.model import Receipt, count_of, label

Line = tuple[Segment, ...]
TURN_TEXT = 400
STATUS: dict[str, Segment] = {
    "passed": ("PASS", "green"),
    "failed": ("FAIL", "bold red"),
    "skipped": ("SKIP", "yellow"),
    "cancelled": ("STOP", "yellow"),
}


def facts(receipt: Receipt) -> str:
    if receipt.get("http") == "running":
        return ", ".join(["only its answers were seen", *turn_facts(receipt)])
    tokens, tools = receipt["tokens"], [call["name"] for call in receipt["tool_calls"]]
    return ", ".join(
        [
            f"route {receipt['route'] or '-'}",
            f"{receipt['llm_calls']} model call{'' if receipt['llm_calls'] == 1 else 's'}",
            f"{tokens['total']} tokens" if tokens else "tokens -",
            *([f"${receipt['cost_usd']:.4g}"] if receipt["cost_usd"] else []),
            f"tools {listing(tools, 5, count_of(receipt, 'tool_calls')) or '-'}",
            f"changed {listing(receipt['changed_files'], 5, count_of(receipt, 'changed_files')) or '-'}",
            *turn_facts(receipt),
        ]
    )


def headline(receipt: Receipt, repeated: bool = False) -> Line:
    name = label(receipt) + (f" trial {receipt['trial']}" if repeated or receipt["trial"] > 1 else "")
    if receipt["status"] in ("skipped", "cancelled"):
        return STATUS[receipt["status"]], f" {name}: {receipt['skip_reason'] or receipt['status']}"
    kind = f" ({receipt['failure_kind']})" if receipt["failure_kind"] else ""
    detail = f"  {receipt['duration_ms'] / 1000:.1f}s, {facts(receipt)}"
    return STATUS[receipt["status"]], f" {name}", (kind, "red"), (detail, "dim")


def reasons(receipt: Receipt, everything: bool = False) -> Iterator[Line]:
    """Why a case failed: expected against actual. What follows from its having been cut short is left out."""
    if "row" in receipt and (everything or receipt["status"] == "failed"):
        yield ((f"  row {receipt.get('row_source')}: {brief(receipt['row'], 2000 if everything else 300)}", "dim"),)
    for failure in receipt["failures"]:
        yield from _message((f"  {failure['kind']}: ", "red"), failure["message"])
    cut_short = any(failure["kind"] != "agent" for failure in receipt["failures"])
    for result in receipt["assertions"]:
        kind = failure_kind_of(result["id"], result["status"])
        if everything or kind == "security" or (kind and not cut_short):
            style = {"passed": "green", "advisory": "yellow"}.get(result["status"], "red")
            yield ((f"  {result['id']}: {result['status']}", style),)
            yield (f"    expected: {brief(result['expected'], 300)}",)
            yield from _message("    actual:   ", result["message"])
    if receipt["status"] == "failed" and not receipt["llm_calls"] and receipt["exit_code"] is not None:
        if receipt["route"]:
            yield (f"  The agent made no model call. It took the route '{receipt['route']}': look at routing first.",)
        else:
            yield ("  The agent made no model call and reported no route. Does it use $OPENAI_BASE_URL or the like?",)
    if not everything:
        yield from turn_lines(receipt, TURN_TEXT)


def _message(lead: Segment, message: str) -> Iterator[Line]:
    first, _, rest = message.partition("\n")
    yield lead, first
    if rest:
        yield (quoted(rest),)


def plain(lines: Iterator[Line]) -> str:
    return "\n".join("".join(part if isinstance(part, str) else part[0] for part in line) for line in lines)


def _selection(receipt: Receipt, root: Path) -> list[str]:
    name = glob.escape(receipt["name"])
    case = [f"--case={name}"] if name.startswith("-") else ["--case", name]
    return ["--suite", shown_path(root / receipt["suite_path"]), *case]


def rerun_command(receipt: Receipt, root: Path, options: Mapping[str, Any]) -> str:
    words = ["agenttest", "run", *_selection(receipt, root)]
    if receipt["model"] != "default":
        words += ["--model", receipt["model"]]
    if "env_file" in options:
        options = {**options, "env_file": shown_path(root / options["env_file"])}
    return shlex.join([*words, *as_flags(options, [*CONDITIONS, "include_quarantined"])])


def next_steps(receipt: Receipt, root: Path, options: Mapping[str, Any]) -> Iterator[Line]:
    yield ("  rerun: ", "bold"), rerun_command(receipt, root, options)
    if receipt["mode"] == "replay" and any(failure["kind"] == "tape" for failure in receipt["failures"]):
        record = rerun_command(receipt, root, {**options, "profile": "record"})
        promote = shlex.join(["agenttest", "promote", *_selection(receipt, root)])
        yield ("  record again: ", "bold"), f"{record} && {promote}"
