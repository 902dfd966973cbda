"""One receipt in words."""

import re
from collections.abc import Iterator
from pathlib import Path

from agenttest.checks.table import failure_kind_of
from agenttest.common.values import brief, counted, dollars, listing
from agenttest.render.commands import Options, Selected, needs_recording, record_commands, rerun_command
from agenttest.render.terminal import Segment, quoted
from agenttest.render.total import pays
from agenttest.render.turns import turn_facts, turn_lines
from agenttest.report.model import AssertionRecord, FailureRecord, Receipt, count_of, label

Line = tuple[Segment, ...]
TURN_TEXT = 400
_LISTED = 3
STATUS: dict[str, Segment] = {
    "passed": ("PASS", "green"),
    "failed": ("FAIL", "bold red"),
    "skipped": ("SKIP", "yellow"),
    "cancelled": ("STOP", "yellow"),
}


def is_bookkeeping(path: str) -> bool:
    """Git's own files and caches, which sort first and would bury an agent's edit."""
    return bool(re.search(r"(^|/)(\.git|__pycache__|\.\w+_cache)/", path))


def facts(receipt: Receipt) -> str:
    """Only what there is to say."""
    tokens, calls, cost = receipt["tokens"], receipt["llm_calls"], receipt.get("paid", receipt)["cost_usd"]
    tools = listing(list(dict.fromkeys(call["name"] for call in receipt["tool_calls"])), _LISTED)
    changed = listing(sorted(receipt["changed_files"], key=is_bookkeeping), _LISTED, count_of(receipt, "changed_files"))
    parts = [
        f"{receipt['duration_ms'] / 1000:.1f}s",
        receipt["route"] and f"route {receipt['route']}",
        calls and counted(calls, "model call"),
        tokens and tokens["total"] and f"{tokens['total']} tokens",
        pays(receipt) and cost and dollars(cost) + " paid in all" * ("paid" in receipt),
        tools and f"tools {tools}",
        changed and f"changed {changed}",
        *turn_facts(receipt),
    ]
    # These names are the agent's text, and must not be able to add a line.
    return ", ".join(str(part) for part in parts if part).replace("\n", "\\n")


def headline(receipt: Receipt, repeated: bool = False) -> Line:
    name = label(receipt) + (f" trial {receipt['trial']}" if repeated or receipt["trial"] > 1 else "")
    if receipt["status"] in ("skipped", "cancelled"):
        return STATUS[receipt["status"]], f" {name}: {receipt['skip_reason'] or receipt['status']}"
    kind = f" ({receipt['failure_kind']})" if receipt["failure_kind"] else ""
    return STATUS[receipt["status"]], f" {name}", (kind, "red"), (f"  {facts(receipt)}", "dim")


def failures_in_order(receipt: Receipt) -> list[FailureRecord]:
    """A crash leads. Reports of the first release put the tape that it left unplayed before it."""
    return sorted(receipt["failures"], key=lambda failure: failure["kind"] != "agent")


def last_words(receipt: Receipt) -> str:
    """Of an agent that crashed: the line of its output that says why."""
    message = next((failure["message"] for failure in receipt["failures"] if failure["kind"] == "agent"), "")
    return telling_line(message.partition("\n")[2])


def telling_line(output: str) -> str:
    """The last line, or the one before the stack that Node prints after an error."""
    lines = [line.strip() for line in output.split("\n") if line.strip()]
    errors = (
        [line for line in lines if re.match(r"\w*Error\b", line)] if lines and lines[-1].startswith("Node.js v") else []
    )
    return (errors or lines or [""])[-1]


def is_ban(assertion_id: str) -> bool:
    """Whether what the assertion lists is forbidden, and not expected."""
    return bool(re.search(r"must_not_|_not_contains$|_not_expected$", assertion_id))


def shown_results(receipt: Receipt, cut_short: bool = False) -> list[AssertionRecord]:
    """The assertions that failed a case. What follows from its having been cut short is left out."""
    cut_short = cut_short or any(failure["kind"] != "agent" for failure in receipt["failures"])
    kinds = ((result, failure_kind_of(result["id"], result["status"])) for result in receipt["assertions"])
    return [result for result, kind in kinds if kind == "security" or (kind and not cut_short)]


def row_lines(receipt: Receipt, length: int = 300) -> Iterator[Line]:
    if "row" in receipt:
        yield ((f"  row {receipt.get('row_source')}: {brief(receipt['row'], length)}", "dim"),)


def reasons(
    receipt: Receipt, everything: bool = False, with_row: bool = True, cut_short: bool = False
) -> Iterator[Line]:
    """Why a case failed: expected against actual."""
    if with_row and (everything or receipt["status"] == "failed"):
        yield from row_lines(receipt, 2000 if everything else 300)
    for failure in failures_in_order(receipt):
        yield from _message((f"  {failure['kind']}: ", "red"), failure["message"])
    for result in receipt["assertions"] if everything else shown_results(receipt, cut_short):
        style = {"passed": "green", "advisory": "yellow"}.get(result["status"], "red")
        yield ((f"  {result['id']}: {result['status']}", style),)
        yield (f"    {'forbidden' if is_ban(result['id']) else 'expected'}: {brief(result['expected'], 300)}",)
        yield from _message("    actual:   ", result["message"])
    ended = receipt["exit_code"] is not None and not last_words(receipt)
    if receipt["status"] == "failed" and not receipt["llm_calls"] and ended:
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


def next_steps(receipt: Receipt, root: Path, options: Options) -> Iterator[Line]:
    yield ("  rerun: ", "bold"), rerun_command(Selected.of(receipt), root, options)
    for command in record_commands([Selected.of(receipt)] * needs_recording(receipt), root, options):
        yield ("  record again: ", "bold"), command
