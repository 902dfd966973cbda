"""Choosing suites and cases. Whatever was asked for and matches nothing is an error."""

import operator
from collections.abc import Callable, Sequence

from msgspec import Struct

from agenttest.common.globs import name_matches
from agenttest.errors import UsageError, did_you_mean
from agenttest.plan.options import RunOptions
from agenttest.suite.model import Case, Suite

SuiteCases = list[tuple[Suite, Case]]


class SelectedCases(Struct):
    cases: SuiteCases
    quarantined: list[Suite]
    """Suites that would have been selected but for their quarantine."""


class _Filter(Struct, frozen=True):
    """One option that narrows a run to the cases that have any of the wanted values."""

    flag: str
    wanted: Sequence[str]
    values_of: Callable[[Suite, Case], Sequence[str]]
    matches: Callable[[str, str], bool] = operator.eq

    def narrow(self, cases: SuiteCases) -> SuiteCases:
        for want in self.wanted:
            if not any(self._has(want, suite, case) for suite, case in cases):
                hint = did_you_mean(want, self._known(cases))
                raise UsageError(f"{self.flag} '{want}' matches no case.{hint} See `agenttest list`.")
        return [(suite, case) for suite, case in cases if self._keeps(suite, case)]

    def _keeps(self, suite: Suite, case: Case) -> bool:
        return any(self._has(want, suite, case) for want in self.wanted)

    def _has(self, want: str, suite: Suite, case: Case) -> bool:
        return any(self.matches(value, want) for value in self.values_of(suite, case))

    def _known(self, cases: SuiteCases) -> set[str]:
        known: set[str] = set()
        for suite, case in cases:
            known.update(self.values_of(suite, case))
        return known


def select(suites: Sequence[Suite], options: RunOptions) -> SelectedCases:
    cases: SuiteCases = []
    for suite in suites:
        cases += [(suite, case) for case in suite.cases]
    for narrowing in _filters(options):
        cases = narrowing.narrow(cases)

    quarantined = []
    if not options.include_quarantined:
        quarantined = list(dict.fromkeys(suite for suite, _ in cases if suite.quarantined))
        cases = [(suite, case) for suite, case in cases if not suite.quarantined]
    if not cases or not all(_names_a_case(glob, cases) for glob in options.cases):
        names = ", ".join(suite.name for suite in quarantined)
        raise UsageError(f"what you selected is quarantined ({names}). Add --include-quarantined to run it.")
    return SelectedCases(cases, quarantined)


def _filters(options: RunOptions) -> list[_Filter]:
    filters = []
    if options.tier is not None:
        filters.append(_Filter("--tier", [options.tier], lambda suite, _: [suite.tier]))
    if options.lane_tier is not None:
        filters.append(_Filter(f"--lane {options.lane}: the tier", [options.lane_tier], lambda suite, _: [suite.tier]))
    if options.agent is not None:
        filters.append(_Filter("--agent", [options.agent], _agent_name))
    if options.tags:
        filters.append(_Filter("--tag", options.tags, lambda _, case: case.tags))
    if options.cases:
        filters.append(_Filter("--case", options.cases, lambda _, case: [case.name], name_matches))
    return filters


def _agent_name(suite: Suite, _case: Case) -> list[str]:
    if not suite.agent_name:
        return []
    return [suite.agent_name]


def _names_a_case(glob: str, cases: SuiteCases) -> bool:
    return any(name_matches(case.name, glob) for _, case in cases)
