"""A run in one sentence: its cases, trials, time, tokens and cost."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from agenttest.common.values import dollars
from agenttest.report.model import OwnCalls, Receipt, Report, Verdict


def pays(receipt: Receipt) -> bool:
    """Whether its calls went to a real model."""
    return receipt["mode"] in ("live", "record")


class Usage(Struct):
    """A sum over agents, judges or simulated users, which knows how many of them it had no figure for."""

    callers: int = 0
    calls: int = 0
    tokens: int = 0
    cost: float = 0
    counted: int = 0
    priced: int = 0

    def add(self, record: Receipt | OwnCalls, unseen: bool = False) -> None:
        """`unseen` is for an agent whose calls do not pass the gateway."""
        tokens, cost = record["tokens"], record["cost_usd"]
        if record["llm_calls"] or tokens or unseen:
            self.callers, self.calls = self.callers + 1, self.calls + record["llm_calls"]
            self.tokens, self.counted = self.tokens + (tokens["total"] if tokens else 0), self.counted + bool(tokens)
            self.cost, self.priced = self.cost + (cost or 0), self.priced + (cost is not None)

    def shown_tokens(self, at_least: str = "at least ") -> str | None:
        return f"{at_least * (self.counted < self.callers)}{self.tokens:,}" if self.counted else None

    def shown_cost(self, at_least: str = "at least ") -> str | None:
        return f"{at_least * (self.priced < self.callers)}{dollars(self.cost)}" if self.priced else None


class Spent:
    """What a run's agents, judges and simulated users used together. Tapes and scripts cost nothing."""

    def __init__(self, receipts: Iterable[Receipt] = ()) -> None:
        self.paid, self._replayed, self._unpaid = Usage(), Usage(), False
        for receipt in receipts:
            self.add(receipt)

    def add(self, receipt: Receipt) -> None:
        if receipt["mode"] == "script":
            self._unpaid |= receipt["llm_calls"] > 0
            return
        if "paid" in receipt:  # the rest came from the old tape
            self.paid.add(receipt["paid"])
            self._unpaid = True
            return
        usage = self.paid if pays(receipt) else self._replayed
        usage.add(receipt, unseen=receipt.get("http") == "running")
        for own in filter(None, (receipt.get("judge"), receipt.get("user"))):
            usage.add(own)

    def in_words(self) -> list[str]:
        tokens, replayed = self.paid.shown_tokens(), self._replayed.shown_tokens()
        words = [f"{replayed} tokens replayed"] if replayed else []
        if self.paid.callers:
            return [
                *words,
                f"{tokens} tokens" if tokens else "tokens unknown",
                self.paid.shown_cost() or "cost unknown",
            ]
        return [*words, "nothing spent" if self._replayed.callers or self._unpaid else "no model call seen"]


def cases_in_words(verdicts: Sequence[Verdict]) -> str:
    count = Counter(verdict["status"] for verdict in verdicts)
    words = ", ".join(f"{count[s]} {s}" for s in ("passed", "failed", "skipped", "cancelled") if count[s])
    if any(verdict["trials"] > 1 for verdict in verdicts):
        passes, trials = sum(v["passes"] for v in verdicts), sum(v["trials"] for v in verdicts)
        words += f" ({passes} of {trials} trials passed)"
    return words or "no cases"


def total_in_words(verdicts: Sequence[Verdict], spent: Spent, milliseconds: int) -> str:
    return f"{cases_in_words(verdicts)}; {', '.join([f'{milliseconds / 1000:,.1f}s', *spent.in_words()])}"


def total_of(report: Report) -> str:
    return total_in_words(report["verdicts"], Spent(report["cases"]), report["duration_ms"])
