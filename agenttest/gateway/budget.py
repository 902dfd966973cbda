"""Budgets, enforced while the agent runs."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from agenttest.errors import Failure
from agenttest.gateway.prices import Prices
from agenttest.wire.exchange import Exchange
from agenttest.wire.turn import Tokens

_NO_USAGE = "a model call reported no usage. Have a streaming OpenAI client send stream_options.include_usage"
_NO_PRICE = "no price is known for {}. Give the model `price: {{input, output}}`, in USD per million tokens"


class RunBudget:
    """`--max-usd`: what all the cases of a run may spend at real upstreams."""

    def __init__(self, usd: float) -> None:
        self.usd = usd
        self._spent: dict[object, float] = {}
        self._lock = threading.Lock()

    def total_with(self, spender: object, usd: float) -> float:
        with self._lock:
            self._spent[spender] = usd
            return round(sum(self._spent.values()), 12)


@dataclass
class Spending:
    llm_calls: int = 0
    tokens: int = 0
    usd: float = 0.0
    no_usage: bool = False
    unpriced: str | None = None


class Meter:
    def __init__(self, budget: Mapping[str, float], prices: Prices, run_budget: RunBudget | None = None) -> None:
        self._budget, self._prices, self._run_budget = budget, prices, run_budget
        self._identity = object()
        self._costs: dict[tuple[str | None, Tokens], float | None] = {}

    def _cost(self, model: str | None, tokens: Tokens) -> float | None:
        if (model, tokens) not in self._costs:
            self._costs[model, tokens] = self._prices.cost(model, tokens)
        return self._costs[model, tokens]

    def spending(self, exchanges: Sequence[Exchange], over: bool = True) -> Spending:
        """A client may ask again before the end of a reply has been read, so replies in flight count too."""
        spent = Spending()
        for call in exchanges:
            ended = over or call.ended
            if call.request.is_model_call:
                tokens = (call.reply if ended else call.reply_so_far()).tokens
                spent.llm_calls += 1
                spent.no_usage |= bool(ended) and call.lacks_usage
            else:
                tokens = call.embedded_tokens if ended else None
            if tokens:
                cost = self._cost(call.request.model, tokens)
                spent.tokens += tokens.total
                spent.usd = round(spent.usd + (cost or 0), 12)
                spent.unpriced = spent.unpriced if cost is not None else call.request.model or "this model"
        return spent

    def _limits(self, spent: Spending) -> Iterator[tuple[str, float, float]]:
        for name, most in self._budget.items():
            yield f"budget.{name}", getattr(spent, name), most
        if self._run_budget:
            yield "--max-usd", self._run_budget.total_with(self._identity, spent.usd), self._run_budget.usd

    def _blindness(self, spent: Spending) -> Failure | None:
        counts_usd = "usd" in self._budget or self._run_budget is not None
        if spent.no_usage and (counts_usd or "tokens" in self._budget):
            return Failure("unobserved", f"the budget cannot be kept: {_NO_USAGE}")
        if spent.unpriced and counts_usd:
            return Failure("unobserved", f"the budget cannot be kept: {_NO_PRICE.format(spent.unpriced)}")
        return None

    def refusal(self, earlier: Sequence[Exchange]) -> Failure | None:
        """Why the next model call must not be made."""
        if not self._budget and not self._run_budget:
            return None
        spent = self.spending(earlier, over=False)
        for name, used, most in self._limits(spent):
            if used >= most:
                return Failure(
                    "budget", f"{name} is spent ({used:g} of {most:g}), so model call {spent.llm_calls + 1} was refused"
                )
        return self._blindness(spent)

    def cost_usd(self, exchanges: Sequence[Exchange]) -> float | None:
        """None unless every call is known in full."""
        spent = self.spending(exchanges)
        return spent.usd if spent.llm_calls and not (spent.no_usage or spent.unpriced) else None

    def overspending(self, exchanges: Sequence[Exchange], over: bool = True) -> Failure | None:
        if not self._budget and not self._run_budget:
            return None
        spent = self.spending(exchanges, over)
        for name, used, most in self._limits(spent):
            if used > most and (spent.llm_calls or spent.tokens):
                return Failure("budget", f"{name} is overspent: {used:g} of {most:g}")
        return self._blindness(spent) if over else None
