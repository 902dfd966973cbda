"""Choosing suites and cases. Whatever was asked for and matches nothing is an error."""

import fnmatch
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct, field

from agenttest.common.vocabulary import LANES
from agenttest.errors import UsageError, did_you_mean
from agenttest.plan.options import RunOptions
from agenttest.suite.model import Case, Suite


class Selection(Struct):
    cases: list[tuple[Suite, Case]]
    quarantined: list[Suite] = field(default_factory=list)
    """Suites that would have been selected but for their quarantine."""

    def keep(self, flag: str, wanted: Sequence[str | None], values: Callable[[Suite, Case], Iterable[str]]) -> None:
        """Keep the cases that have any of the wanted values. Only `--case` takes globs."""

        def has(want: str, suite: Suite, case: Case) -> bool:
            return any(
                want == value or (flag == "--case" and fnmatch.fnmatchcase(value, want))
                for value in values(suite, case)
            )

        given = [want for want in wanted if want is not None]
        for want in given:
            if not any(has(want, *pair) for pair in self.cases):
                known = {value for pair in self.cases for value in values(*pair)}
                raise UsageError(f"{flag} '{want}' matches no case.{did_you_mean(want, known)} See `agenttest list`.")
        if given:
            self.cases = [pair for pair in self.cases if any(has(want, *pair) for want in given)]


def select(suites: Sequence[Suite], options: RunOptions) -> Selection:
    selection = Selection([(suite, case) for suite in suites for case in suite.cases])
    selection.keep("--tier", [options.tier], lambda suite, _: [suite.tier])
    selection.keep(f"--lane {options.lane}: the tier", [LANES.get(options.lane or "")], lambda suite, _: [suite.tier])
    selection.keep("--agent", [options.agent], lambda suite, _: filter(None, [suite.agent_name]))
    selection.keep("--tag", options.tags, lambda _, case: case.tags)
    selection.keep("--case", options.cases, lambda _, case: [case.name])
    if not options.include_quarantined:
        selection.quarantined = list({suite: None for suite, _ in selection.cases if suite.quarantined})
        selection.cases = [(suite, case) for suite, case in selection.cases if not suite.quarantined]
    names_left = {case.name for _, case in selection.cases}
    if not names_left or not all(want in names_left or fnmatch.filter(names_left, want) for want in options.cases):
        names = ", ".join(suite.name for suite in selection.quarantined)
        raise UsageError(f"what you selected is quarantined ({names}). Add --include-quarantined to run it.")
    return selection
