"""Telling a miss that the calendar may have caused, and that `clock: recorded` would then prevent."""

import re
from collections.abc import Sequence

from agenttest.common.values import canonical
from agenttest.tapes.dates import CALENDAR_COUNT, DATE_OR_TIME
from agenttest.transcript.diff import Absent, Difference

ADVICE = (
    "Only dates or times differ. If the agent works them out from its clock, give it `clock: recorded`, "
    "which starts that clock where the recording's started."
)
_OF_THE_CALENDAR = f"{CALENDAR_COUNT}|{DATE_OR_TIME}"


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
