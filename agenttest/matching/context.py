"""What the rules know of the text that they judge."""

from functools import cached_property

from msgspec import Struct

from agenttest.matching.clock import Clocks
from agenttest.matching.tolerance import Noise, Tolerance
from agenttest.transcript.diff import Author


class TextContext(Struct, dict=True, kw_only=True):
    """One place of a request, at which a recorded text and a sent one differ."""

    tolerance: Tolerance
    learns: bool
    """Whether noise that the tape does not know may be learnt. A rule's `may_learn` narrows that to one attempt."""
    found: list[Noise]
    """The noise of the whole request so far. A rule that fails takes back what it added."""
    source: Author
    where: str
    """The place in words."""
    field: str
    """The place as a path."""
    digest: str
    """A hash of the recorded text, which is how a learnt order knows its place."""
    sent: str
    """The whole of the sent text."""

    @cached_property
    def clocks(self) -> Clocks:
        return Clocks(self.tolerance.tape.time, self.tolerance.started.until_now())

    def checkpoint(self) -> int:
        return len(self.found)

    def roll_back(self, checkpoint: int) -> None:
        """Forget the noise that was found since the checkpoint."""
        del self.found[checkpoint:]
