"""Budgets, enforced while the agent runs."""

import threading
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from agenttest.errors import Failure
from agenttest.gateway.prices import Prices
from agenttest.wire.exchange import Exchange, Request

_NO_USAGE = "a model call reported no usage. Have a streaming OpenAI client send stream_options.include_usage"
_RUN = "--max-usd"
_NO_PRICE = "no price is known for {}. Give the model `price: {{input, output}}`, in USD per million tokens"


class RunBudget:
    """`--max-usd`: what all the cases of a run may spend at real upstreams."""

    def __init__(self, usd: float) -> None:
        self.usd = usd
        self._spent: dict[object, float] = {}
        self.total = 0.0
        self._lock = threading.Lock()

    def total_with(self, spender: object, usd: float) -> float:
        with self._lock:
            self.total = round(self.total + usd - self._spent.get(spender, 0), 12)
            self._spent[spender] = usd
            return self.total


def _share(used: float, most: float) -> str:
    return " of ".join(f"{amount:.9f}".rstrip("0").removesuffix(".") for amount in (used, most))


class Spending(Struct, frozen=True):
    llm_calls: int = 0
    tokens: int = 0
    usd: float = 0.0
    no_usage: bool = False
    unpriced: str | None = None
    paid_usd: float = 0.0
    """`usd` less what a tape answered."""

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(
            self.llm_calls + other.llm_calls,
            self.tokens + other.tokens,
            round(self.usd + other.usd, 12),
            self.no_usage or other.no_usage,
            self.unpriced or other.unpriced,
            round(self.paid_usd + other.paid_usd, 12),
        )

    @property
    def cost_usd(self) -> float | None:
        """None unless every call is known in full."""
        return self.usd if self.llm_calls and not (self.no_usage or self.unpriced) else None


def _may_be_fetched(call: Exchange) -> bool:
    """Whether a later request may yet bring this call's reply, or more of it."""
    if not call.request.is_model_call or call.status >= 300:
        return False
    return call.request.is_batch or call.reply.pending or bool(call.reply.error)


class Meter:
    """Follows one log of exchanges as it grows, and reads each ended one once."""

    def __init__(
        self, budget: Mapping[str, float], prices: Prices, run_budget: RunBudget | None = None, pays: bool = False
    ) -> None:
        self._budget, self._prices, self._run_budget, self._pays = budget, prices, run_budget, pays
        self._counts_usd = "usd" in budget or run_budget is not None
        self._identity = object()
        self._known, self._settled = 0, Spending()
        self._open: list[Exchange] = []
        self.earlier = Spending()
        """What the case's earlier attempts took from its budget."""
        self.may_be_free = False
        """A tape may answer the next call, so the back end asks `run_refusal` once it knows that none does."""

    def _name_in(self, request: Request) -> str | None:
        return next(filter(self._prices.has_entry, request.model_names), request.model)

    def _spent_on(self, call: Exchange, final: bool) -> Spending:
        ended = final or call.ended
        reply = None
        if is_call := call.request.is_model_call:
            reply = call.reply if ended else call.reply_so_far()
            tokens = reply.tokens
        else:
            tokens = call.embedded_tokens if ended else None
        if not tokens:
            lacking = is_call and bool(ended) and call.lacks_usage and (final or not call.reply.pending)
            return Spending(int(is_call), no_usage=lacking)
        cost = self._prices.cost(self._name_in(call.request), tokens, reply.calls if reply else ())
        unpriced = None if cost is not None else call.request.model or "this model"
        paid = 0.0 if call.source == "tape" else cost or 0.0
        return Spending(int(is_call), tokens.total, cost or 0.0, unpriced=unpriced, paid_usd=paid)

    def spending(self, exchanges: Sequence[Exchange], over: bool = True) -> Spending:
        """A client may ask again before the end of a reply has been read, so replies in flight count too."""
        unread, self._open, self._known = [*self._open, *exchanges[self._known :]], [], len(exchanges)
        for call in unread:
            if over or (call.ended and not _may_be_fetched(call)):
                self._settled += self._spent_on(call, final=True)
            else:
                self._open.append(call)
        return sum((self._spent_on(call, final=False) for call in self._open), self._settled)

    def _limits(self, spent: Spending) -> Iterator[tuple[str, float, float]]:
        for name, most in self._budget.items():
            yield f"budget.{name}", getattr(self.earlier + spent, name), most
        if self._run_budget:
            yield _RUN, self._run_budget.total_with(self._identity, spent.paid_usd), self._run_budget.usd

    def _blindness(self, spent: Spending) -> Failure | None:
        spent += self.earlier
        if spent.no_usage and (self._counts_usd or "tokens" in self._budget):
            return Failure("unobserved", f"the budget cannot be kept: {_NO_USAGE}")
        if spent.unpriced and self._counts_usd:
            return Failure("unobserved", f"the budget cannot be kept: {_NO_PRICE.format(spent.unpriced)}")
        return None

    def refusal(self, exchanges: Sequence[Exchange], request: Request) -> Failure | None:
        """Why the next model call must not be made."""
        if not self._budget and not self._run_budget:
            return None
        spent = self.spending(exchanges, over=False)
        for name, used, most in self._limits(spent):
            if used >= most and not (self.may_be_free and name == _RUN):
                number, share = self.earlier.llm_calls + spent.llm_calls + 1, _share(used, most)
                return Failure("budget", f"{name} is spent ({share}), so model call {number} was refused")
        if self._pays and self._counts_usd and not self._prices.knows(self._name_in(request)):
            spent += Spending(unpriced=request.model or "this model")
        return self._blindness(spent)

    def run_refusal(self, _request: Request) -> Failure | None:
        if (run := self._run_budget) and run.total >= run.usd:
            return Failure("budget", f"{_RUN} is spent ({_share(run.total, run.usd)}), so a model call was refused")
        return None

    def cost_usd(self, exchanges: Sequence[Exchange]) -> float | None:
        return self.spending(exchanges).cost_usd

    def overspending(self, exchanges: Sequence[Exchange], over: bool = True) -> Failure | None:
        if not self._budget and not self._run_budget:
            return None
        spent = self.spending(exchanges, over)
        for name, used, most in self._limits(spent):
            has_part = spent.paid_usd if self.may_be_free and name == _RUN else spent.llm_calls or spent.tokens
            if used > most and has_part:
                return Failure("budget", f"{name} is overspent: {_share(used, most)}")
        return self._blindness(spent) if over else None
