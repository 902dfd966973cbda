"""What the tapes of earlier releases lack, made up from what they hold. Only the reader imports this."""

from datetime import UTC, datetime

from agenttest.tapes.model import Header
from agenttest.tapes.run_time import RunTime


def run_time_from_dates(header: Header) -> RunTime:
    """The first release stored no `clock`, so a run is taken to last from noon of its first day to that of its last."""
    noons = [datetime.fromisoformat(day).replace(hour=12, tzinfo=UTC).timestamp() for day in header["dates"]]
    return RunTime([(min(noons, default=0), max(noons, default=0))], utc_offset=0, exact=False)
