"""Keeping report.json whole and current while a run goes on."""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agenttest.common.files import json_bytes, replacing
from agenttest.report.model import REPORT_FILE, Receipt, ReportHead
from agenttest.report.tally import Outcome, summarise, verdicts_of

JOURNAL_FILE = "receipts.jsonl"
_IDLE_RATIO = 100
"""Rewriting the report may take about a hundredth of a run's time."""


class ReportWriter:
    """Each receipt goes to a journal at once, so that a killed runner loses none and memory stays flat."""

    def __init__(
        self, folder: Path, head: ReportHead, count: int, unfinished: Callable[[int], Receipt], elapsed_ms: int = 0
    ) -> None:
        """`unfinished` gives the receipt of a case that has not ended, by its place in the plan."""
        self.folder = folder
        self.head = head
        self._unfinished = unfinished
        self._journal = (folder / JOURNAL_FILE).open("xb+", buffering=0)
        with suppress(OSError):  # the lock tells `clean` that the run is alive, however long a case takes
            fcntl.flock(self._journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._spans: dict[int, tuple[int, int]] = {}
        """For each case that has ended, the start and the length of its receipt in the journal."""
        self._began = time.monotonic() - elapsed_ms / 1000
        self._next_write = 0.0
        self.outcomes = [Outcome.of(unfinished(index)) for index in range(count)]
        self._limitations = dict.fromkeys(head["limitations"])
        self._write(complete=False)

    def add(self, index: int, receipt: Receipt) -> None:
        line = json_bytes(receipt)
        start = self._journal.tell()
        written = 0
        try:
            while written < len(line):
                written += self._journal.write(line[written:])
        except OSError as error:
            error.filename = str(self.folder / JOURNAL_FILE)
            raise
        self._spans[index] = (start, len(line) - 1)  # without the line end
        self.outcomes[index] = Outcome.of(receipt)
        self._limitations |= dict.fromkeys(receipt["limitations"])
        if len(self._spans) < len(self.outcomes) and time.monotonic() > self._next_write:
            self._write(complete=False)

    def add_limitation(self, limitation: str) -> None:
        self._limitations[limitation] = None

    def finish(self, complete: bool) -> None:
        with self._journal:
            self._write(complete, durable=True)
        (self.folder / JOURNAL_FILE).unlink()

    def _receipt(self, index: int) -> bytes:
        if index in self._spans:
            start, length = self._spans[index]
            return os.pread(self._journal.fileno(), length, start)
        return json_bytes(self._unfinished(index)).rstrip()

    def _write(self, complete: bool, durable: bool = False) -> None:
        began = time.monotonic()
        cpu_began = time.thread_time()
        fields = {
            **self.head,
            "complete": complete,
            "duration_ms": round((began - self._began) * 1000),
            "limitations": list(self._limitations),
            "summary": summarise(self.outcomes),
            "verdicts": verdicts_of(self.outcomes),
        }
        # One field a line, and one case a line: readable with grep, and written without holding it all.
        with replacing(self.folder / REPORT_FILE, durable) as file:
            file.write(b"{\n")
            for name, value in fields.items():
                file.write(b' "%s": %s,\n' % (name.encode(), json_bytes(value).rstrip()))
            file.write(b' "cases": [')
            for index in range(len(self.outcomes)):
                if index:
                    file.write(b",")
                file.write(b"\n  " + self._receipt(index))
            file.write(b"\n ]\n}\n")
        self._next_write = began + _IDLE_RATIO * (time.thread_time() - cpu_began)
