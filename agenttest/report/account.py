"""One verdict with its trials as plain text, for CI servers. Each format still has to escape it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agenttest.report.explain import headline, plain, reasons
from agenttest.report.grid import trials_in_words
from agenttest.report.model import Receipt, Report, Verdict, trials_by_verdict, verdict_key
from agenttest.report.terminal import printable, quoted
from agenttest.values import shorten

_OUTPUT = 2000


@dataclass(frozen=True)
class Account:
    verdict: Verdict
    trials: Sequence[Receipt]

    @property
    def telling(self) -> Receipt:
        """The trial that best explains the verdict."""
        wanted = self.verdict["status"], self.verdict["failure_kind"]
        return next((t for t in self.trials if (t["status"], t["failure_kind"]) == wanted), self.trials[0])

    def gist(self) -> str:
        """Why it did not pass, in one line."""
        receipt = self.telling
        if self.verdict["status"] != "failed":
            return receipt["skip_reason"] or self.verdict["status"]
        why = shorten(" ".join((receipt["error"] or "failed").split()), 300)
        return f"{self.verdict['passes']} of {self.verdict['trials']} trials passed; {why}" if self._repeated else why

    def text(self, length: int) -> str:
        return shorten(printable("\n".join(self._parts())), length)

    @property
    def _repeated(self) -> bool:
        return self.verdict["trials"] > 1

    def _parts(self) -> Iterator[str]:
        if self._repeated:
            yield trials_in_words(self.verdict)
        telling = self.telling
        # The telling trial leads, so that a cut does not lose it.
        for receipt in sorted(self.trials, key=lambda t: (t is not telling, t["status"] != "failed")):
            yield plain(iter([headline(receipt, self._repeated)]))
            if receipt["status"] == "failed":
                yield plain(reasons(receipt))
                if receipt["output"].strip():
                    yield f"  output:\n{quoted(shorten(receipt['output'], _OUTPUT))}"


def accounts_of(report: Report) -> list[Account]:
    trials = trials_by_verdict(report["cases"])
    return [Account(verdict, trials[verdict_key(verdict)]) for verdict in report["verdicts"]]
