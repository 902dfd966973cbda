"""When a run took place, which tells a reading of its clock from any other time in a text."""

import math
import time
from collections.abc import Sequence
from typing import TypedDict

from msgspec import Struct
from msgspec.structs import replace


class StoredClock(TypedDict):
    """A `RunTime` in a tape's header."""

    spans: list[list[int | float]]
    utc_offset: int


class RunTime(Struct, frozen=True):
    spans: Sequence[tuple[float, float]]
    """Its start and end in seconds since 1970: by the agent's clock, then by the file system's if that differs."""
    utc_offset: int
    """That of the agent's time zone."""
    exact: bool = True
    """False where only the day is known."""
    lead: float = 0
    """For a run that goes on, how far the agent's clock is ahead of the runner's."""
    is_set: bool = False
    """Whether the agent's clock was set to that of a recording."""

    @classmethod
    def starting(cls, file_time: float, utc_offset: int) -> "RunTime":
        """A run that starts now. `file_time` is that of a file which has just been made."""
        now = time.time()
        spans = [(now, now)]
        if abs(now - file_time) > 1:
            spans.append((file_time, file_time))
        return cls(spans, utc_offset)

    def set_to(self, moment: float, utc_offset: int) -> "RunTime":
        """The same run, with the agent's clock started within a second after this moment. Files keep their clock."""
        lead = math.ceil(moment - self.start)
        start = self.start + lead
        return RunTime([(start, start), self.spans[-1]], utc_offset, lead=lead, is_set=True)

    @property
    def start(self) -> float:
        return self.spans[0][0]

    def now(self) -> float:
        """What the agent's clock shows, in seconds since 1970."""
        return time.time() + self.lead

    def until_now(self) -> "RunTime":
        elapsed = max(self.now() - self.start, 0)
        return replace(self, spans=[(start, start + elapsed) for start, _ in self.spans])

    @classmethod
    def from_json(cls, clock: StoredClock) -> "RunTime":
        return cls([(start, end) for start, end in clock["spans"]], clock["utc_offset"])

    def as_json(self) -> StoredClock:
        spans = [[round(start, 1), round(end, 1)] for start, end in self.spans]
        return {"spans": spans, "utc_offset": self.utc_offset}
