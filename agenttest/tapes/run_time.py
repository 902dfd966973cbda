"""When a run took place, which tells a reading of its clock from any other time in a text."""

import time
from collections.abc import Sequence
from typing import TypedDict

from msgspec import Struct


class StoredClock(TypedDict):
    """A `RunTime` in a tape's header."""

    spans: list[list[int | float]]
    utc_offset: int


class RunTime(Struct, frozen=True):
    spans: Sequence[tuple[float, float]]
    """Its start and end in seconds since 1970: by the system's clock, then by the file system's if that differs."""
    utc_offset: int
    exact: bool = True
    """False where only the day is known."""

    @classmethod
    def starting(cls, file_time: float) -> "RunTime":
        """A run that starts now. `file_time` is that of a file which has just been made."""
        now = time.time()
        spans = [(now, now)]
        if abs(now - file_time) > 1:
            spans.append((file_time, file_time))
        return cls(spans, time.localtime(now).tm_gmtoff)

    def until_now(self) -> "RunTime":
        elapsed = max(time.time() - self.spans[0][0], 0)
        return RunTime([(start, start + elapsed) for start, _ in self.spans], self.utc_offset)

    @classmethod
    def from_json(cls, clock: StoredClock) -> "RunTime":
        return cls([(start, end) for start, end in clock["spans"]], clock["utc_offset"])

    def as_json(self) -> StoredClock:
        spans = [[round(start, 1), round(end, 1)] for start, end in self.spans]
        return {"spans": spans, "utc_offset": self.utc_offset}
