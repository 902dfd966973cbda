"""What a miss adds where all that differs may be noise that the tape does not know."""

import re
from collections.abc import Sequence

from agenttest.common.values import canonical
from agenttest.matching.lists import same_items
from agenttest.suite.model import MatchRules
from agenttest.tapes.dates import CALENDAR_COUNT, DATE_OR_TIME
from agenttest.transcript.diff import Absent, Difference

_SET_THE_CLOCK = (
    "Only dates or times differ. If the agent works them out from its clock, give it `clock: recorded`, "
    "which starts that clock where the recording's started."
)
_NOT_LEARNT = (
    "Only a measured time or an order differs. In this tool, that is noise only if a proof saw it vary, and older "
    "releases did not note that on a tape. If it does vary by itself: agenttest refresh --last-failed"
)
_OF_THE_CALENDAR = f"{CALENDAR_COUNT}|{DATE_OR_TIME}"


def advice_for(differences: Sequence[Difference], rules: MatchRules) -> str | None:
    if differences and rules.matching != "exact" and all(map(_could_be_learnt, differences)):
        return _NOT_LEARNT
    is_a_version = any(str(each.place[-1]).endswith("-version") for each in differences)  # an API's is often a date
    if rules.clock is None and not is_a_version and only_times_differ(differences):
        return _SET_THE_CLOCK
    return None


def _could_be_learnt(difference: Difference) -> bool:
    old, new = difference.recorded, difference.sent
    if not difference.source.is_result or difference.source.is_known:
        return False
    if not isinstance(old, str) or not isinstance(new, str):
        return False
    return same_items(old, new) or _lines_without_timings(old) == _lines_without_timings(new)


def _lines_without_timings(text: str) -> list[str]:
    from agenttest.matching import patterns  # slow to import

    lines = []
    for line in text.split("\n"):
        for pattern in patterns.TIMINGS:
            for start, end in reversed(list(pattern.spans(line))):
                line = line[:start] + line[end:]
        lines.append(line)
    return sorted(lines)


def only_times_differ(differences: Sequence[Difference]) -> bool:
    return bool(differences) and all(map(_is_in_times_alone, differences))


def _is_in_times_alone(difference: Difference) -> bool:
    if Absent.VALUE in (difference.recorded, difference.sent):
        return False
    return _without_times(difference, difference.recorded) == _without_times(difference, difference.sent)


def _without_times(difference: Difference, value: object) -> str:
    text = value if isinstance(value, str) else canonical(value)
    # The name of its field may say what a number counts.
    return re.sub(_OF_THE_CALENDAR, "", f"{difference.name}: {text.replace('%3A', ':')}")
