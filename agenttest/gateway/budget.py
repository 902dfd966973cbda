"""Budgets, enforced while the agent runs."""

import threading
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from agenttest.errors import Failure
from agenttest.gateway.prices import Prices
from agenttest.wire.exchange import Exchange, Request
from agenttest.wire.turn import Call, Tokens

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
        """Note what one spender has paid so far, and return what all of them have."""
        with self._lock:
            self.total = round(self.total + usd - self._spent.get(spender, 0), 12)
            self._spent[spender] = usd
            return self.total


class _Limit(Struct, frozen=True):
    name: str
    used: float
    most: float

    @property
    def share(self) -> str:
        return f"{_as_decimal(self.used)} of {_as_decimal(self.most)}"


def _as_decimal(amount: float) -> str:
    return f"{amount:.9f}".rstrip("0").removesuffix(".")


class Spending(Struct, frozen=True):
    llm_calls: int = 0
    tokens: int = 0
    usd: float = 0.0
    no_usage: bool = False
    """A call did not say how many tokens it used."""
    unpriced: str | None = None
    """The first model whose price is not known."""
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
        """The cost is None unless every call is known in full."""
        if not self.llm_calls or self.no_usage or self.unpriced:
            return None
        return self.usd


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
        """`pays` says that the calls go to a real upstream."""
        self._budget = budget
        self._prices = prices
        self._run_budget = run_budget
        self._pays = pays
        self._counts_usd = "usd" in budget or run_budget is not None
        self._identity = object()
        self._exchanges_seen = 0
        self._settled = Spending()
        self._open: list[Exchange] = []
        """The exchanges whose cost may still grow."""
        self.earlier = Spending()
        """What the case's earlier attempts took from its budget."""
        self.may_be_free = False
        """A tape may answer the next call, so the back end asks `run_refusal` once it knows that none does."""

    def spending(self, exchanges: Sequence[Exchange], over: bool = True) -> Spending:
        """A client may ask again before the end of a reply has been read, so replies in flight count too."""
        unsettled = [*self._open, *exchanges[self._exchanges_seen :]]
        self._exchanges_seen = len(exchanges)
        self._open = []
        for call in unsettled:
            if over or (call.ended and not _may_be_fetched(call)):
                self._settled += self._spent_on(call, final=True)
            else:
                self._open.append(call)
        spent = self._settled
        for call in self._open:
            spent += self._spent_on(call, final=False)
        return spent

    def cost_usd(self, exchanges: Sequence[Exchange]) -> float | None:
        return self.spending(exchanges).cost_usd

    def refusal(self, exchanges: Sequence[Exchange], request: Request) -> Failure | None:
        """Say why the next model call must not be made."""
        if not self._budget and not self._run_budget:
            return None
        spent = self.spending(exchanges, over=False)
        for limit in self._limits(spent):
            if limit.used >= limit.most and not self._may_be_spared(limit):
                number = self.earlier.llm_calls + spent.llm_calls + 1
                return Failure("budget", f"{limit.name} is spent ({limit.share}), so model call {number} was refused")
        if self._pays and self._counts_usd and not self._prices.knows(self._model_of(request)):
            spent += Spending(unpriced=request.model or "this model")
        return self._why_uncountable(spent)

    def run_refusal(self, _request: Request) -> Failure | None:
        """Refuse a call that must be paid for, if the run's budget is spent."""
        if self._run_budget is None:
            return None
        limit = _Limit(_RUN, self._run_budget.total, self._run_budget.usd)
        if limit.used < limit.most:
            return None
        return Failure("budget", f"{_RUN} is spent ({limit.share}), so a model call was refused")

    def overspending(self, exchanges: Sequence[Exchange], over: bool = True) -> Failure | None:
        if not self._budget and not self._run_budget:
            return None
        spent = self.spending(exchanges, over)
        for limit in self._limits(spent):
            if limit.used > limit.most and self._took_from(limit, spent):
                return Failure("budget", f"{limit.name} is overspent: {limit.share}")
        if not over:
            return None
        return self._why_uncountable(spent)

    def _spent_on(self, call: Exchange, final: bool) -> Spending:
        has_ended = final or bool(call.ended)
        if not call.request.is_model_call:
            if has_ended and call.embedded_tokens:
                return self._priced(call, call.embedded_tokens, (), llm_calls=0)
            return Spending()

        reply = call.reply if has_ended else call.reply_so_far()
        if reply.tokens:
            return self._priced(call, reply.tokens, reply.calls, llm_calls=1)
        may_yet_say = not has_ended or (reply.pending and not final)
        return Spending(llm_calls=1, no_usage=not may_yet_say and call.lacks_usage)

    def _priced(self, call: Exchange, tokens: Tokens, tool_calls: Sequence[Call], llm_calls: int) -> Spending:
        usd = self._prices.cost(self._model_of(call.request), tokens, tool_calls)
        if usd is None:
            return Spending(llm_calls, tokens.total, unpriced=call.request.model or "this model")
        if call.source == "tape":
            return Spending(llm_calls, tokens.total, usd)
        return Spending(llm_calls, tokens.total, usd, paid_usd=usd)

    def _model_of(self, request: Request) -> str | None:
        """Of the names that a request gives its model, prefer one that the suite has an entry for."""
        for name in request.model_names:
            if self._prices.has_entry(name):
                return name
        return request.model

    def _limits(self, spent: Spending) -> Iterator[_Limit]:
        for name, most in self._budget.items():
            yield _Limit(f"budget.{name}", getattr(self.earlier + spent, name), most)
        if self._run_budget:
            yield _Limit(_RUN, self._run_budget.total_with(self._identity, spent.paid_usd), self._run_budget.usd)

    def _may_be_spared(self, limit: _Limit) -> bool:
        """What a tape answers counts against the case's budget, but not against the run's."""
        return self.may_be_free and limit.name == _RUN

    def _took_from(self, limit: _Limit, spent: Spending) -> bool:
        """Whether this log has a part in what is used. It is not blamed for what only others spent."""
        if self._may_be_spared(limit):
            return bool(spent.paid_usd)
        return bool(spent.llm_calls or spent.tokens)

    def _why_uncountable(self, spent: Spending) -> Failure | None:
        spent += self.earlier
        if spent.no_usage and (self._counts_usd or "tokens" in self._budget):
            return Failure("unobserved", f"the budget cannot be kept: {_NO_USAGE}")
        if spent.unpriced and self._counts_usd:
            return Failure("unobserved", f"the budget cannot be kept: {_NO_PRICE.format(spent.unpriced)}")
        return None
