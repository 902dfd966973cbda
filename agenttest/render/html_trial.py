"""What the page shows of one trial: its artifacts, read with care, and the room that each section has."""

import re
from collections.abc import Iterator
from contextlib import suppress

from agenttest.common.files import sha256
from agenttest.render.allowance import Allowance
from agenttest.render.explain import is_bookkeeping
from agenttest.render.html_conversation import Entry, Span, entries_of, spans_of, texts_of
from agenttest.render.turns import ShownTurn, shown_turns, turn_names_of_calls
from agenttest.report.model import Receipt
from agenttest.report.runs import Run
from agenttest.transcript.stored import TRANSCRIPT_FILE, read_transcript

_FILE_HEADING = re.compile(r"^(?=# .* \([\w ,]+\)$)", re.MULTILINE)
_SHARES = {
    "failures": 0.1,
    "assertions": 0.1,
    "judge": 0.05,
    "output": 0.15,
    "turns": 0.15,
    "conversation": 0.3,
    "timeline": 0.05,
    "diff": 0.15,
    "lists": 0.03,
    "noise": 0.01,
    "stderr": 0.06,
    "events": 0.03,
}
_ASSERTION_ORDER = ("failed", "unobserved", "advisory", "passed")


class TrialView:
    def __init__(self, run: Run, receipt: Receipt, characters: int) -> None:
        self._run = run
        self._receipt = receipt
        self.room = {section: Allowance(int(characters * share)) for section, share in _SHARES.items()}
        self.assertions = sorted(receipt["assertions"], key=lambda result: _ASSERTION_ORDER.index(result["status"]))
        self.turns = shown_turns(receipt)

        self.damage: list[str] = []
        self.diff, self.bookkeeping = _split_diff(self._read("changes.diff"))
        self.stderr = self._read("stderr.txt")
        self.events = self._read("events.jsonl")

        transcript = read_transcript(self._read(TRANSCRIPT_FILE), receipt["duration_ms"])
        self.prompt = transcript.prompt
        self.entries = list(entries_of(transcript, turn_names_of_calls(receipt, transcript)))
        self.spans = list(spans_of(transcript, receipt["duration_ms"]))
        self.length = max([1, receipt["duration_ms"], *(span.start + span.length for span in self.spans)])

    def fitting_turns(self) -> Iterator[ShownTurn | int]:
        return self.room["turns"].ends(self.turns, lambda turn: (turn.prompt, turn.output))

    def fitting_entries(self) -> Iterator[Entry | int]:
        return self.room["conversation"].ends(self.entries, texts_of)

    def fitting_spans(self) -> Iterator[Span | int]:
        return self.room["timeline"].ends(self.spans, lambda _: ())

    def _read(self, name: str) -> str:
        """An artifact that is not the one the receipt names is no evidence, and is not shown."""
        if name not in self._receipt["artifacts"]:
            return ""
        data = None
        with suppress(OSError):
            data = self._run.artifact(self._receipt, name)
        if data is None:
            self.damage.append(f"{name} is missing, so it is not shown.")
            return ""
        if sha256(data) != self._receipt["artifacts"][name]["sha256"]:
            self.damage.append(f"{name} is damaged, so it is not shown.")
            return ""
        return data.decode(errors="backslashreplace")


def _split_diff(diff: str) -> tuple[str, str]:
    """The agent's own edits, and apart from them the changes to git's files and to caches."""
    edits = []
    bookkeeping = []
    for part in _FILE_HEADING.split(diff):
        heading = part.partition("\n")[0]
        if is_bookkeeping(heading.removeprefix("# ")):
            bookkeeping.append(part)
        else:
            edits.append(part)
    return "".join(edits), "".join(bookkeeping)
