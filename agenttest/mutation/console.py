"""Mutating, with each result told on the terminal."""

from collections import Counter

from agenttest.errors import ExitCode, UsageError
from agenttest.mutation.mutate import MutantResult, mutate
from agenttest.plan.planned import Plan
from agenttest.render.terminal import Terminal

_STYLES = {"noticed": "green", "survived": "bold red", "untested": "yellow", "left out": "dim"}


def mutate_aloud(plan: Plan, terminal: Terminal) -> ExitCode:
    findings: Counter[str] = Counter()

    def report(result: MutantResult) -> None:
        findings[result.finding] += 1
        _print_result(result, terminal)

    def note(text: str) -> None:
        terminal.line(("note: ", "yellow"), text)

    mutate(plan, report, note)
    if findings.total() == findings["left out"]:
        raise UsageError("no case could be mutated. Record and promote a tape first.")
    counts = f"{findings['noticed']} noticed, {findings['survived']} survived"
    if findings["untested"]:
        counts += f", {findings['untested']} untested"
    terminal.line((f"Mutants: {counts}.", "bold"))
    if findings["survived"] or findings["untested"]:
        return ExitCode.FAILED
    return ExitCode.OK


def _print_result(result: MutantResult, terminal: Terminal) -> None:
    segments = [(f"{result.finding:<9}", _STYLES[result.finding]), (result.case, "")]
    if result.mutant:
        segments.append((f": {result.mutant}", ""))
    if result.detail:
        segments.append((f" ({result.detail})", "dim"))
    terminal.line(*segments)
