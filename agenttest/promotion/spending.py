"""What recording again is likely to cost, and what it did cost. A cost that is unknown is never counted as 0."""

from collections.abc import Sequence

from agenttest.common.values import as_dict, counted, dollars
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import OwnCalls, Receipt


def _last_time(planned: PlannedCase, key: str) -> float | None:
    """With the share of the judge and the simulated user."""
    behaviour = as_dict(planned.slot.lineage().get("behaviour"))
    parts = [behaviour.get(key), behaviour.get(f"other_{key}") if planned.judge or planned.user else 0]
    known = [part for part in parts if isinstance(part, int | float)]
    return sum(known) if len(known) == len(parts) else None


def cost_last_time(cases: Sequence[PlannedCase]) -> str:
    """Each trial costs what the case's tape did."""
    costs, tokens = ([_last_time(planned, key) for planned in cases] for key in ("cost_usd", "tokens"))
    used = f" and used {counted(int(sum(filter(None, tokens))), 'token')}" if tokens and None not in tokens else ""
    count = len({planned.slot.stem for planned in cases})
    trials = f" in {counted(len(cases), 'trial')}" if len(cases) > count else ""
    return f"Recording {counted(count, 'case')}{trials}. Last time that cost {_in_all(costs)}{used}."


def paid_calls(receipt: Receipt) -> list[OwnCalls]:
    if "paid" in receipt:
        found = [receipt["paid"]]
    else:
        own = OwnCalls(
            model=receipt["model"],
            llm_calls=receipt["llm_calls"],
            tokens=receipt["tokens"],
            cost_usd=receipt["cost_usd"],
        )
        found = [own, *filter(None, [receipt.get("judge"), receipt.get("user")])]
    return [calls for calls in found if calls["llm_calls"] or calls["cost_usd"]]


def spent(receipts: Sequence[Receipt]) -> str:
    """Failed cases were paid for too."""
    paid = [calls for receipt in receipts if (calls := paid_calls(receipt))]
    kept = sum(receipt["kept"]["llm_calls"] for receipt in receipts if "kept" in receipt)
    reused = f" {counted(kept, 'model call')} came from the old tapes." if kept else ""
    if not paid:
        return f"Spent nothing.{reused}"
    costs = [[calls["cost_usd"] for calls in case] for case in paid]
    total = _in_all([None if None in case else sum(filter(None, case)) for case in costs])
    every = [calls for case in paid for calls in case]
    tokens = [calls["tokens"]["total"] for calls in every if calls["tokens"]]
    used = f" and {counted(sum(tokens), 'token')}" if len(tokens) == len(every) else ""
    return f"Spent {total} on {counted(sum(calls['llm_calls'] for calls in every), 'model call')}{used}.{reused}"


def _in_all(costs: Sequence[float | None]) -> str:
    known = [cost for cost in costs if cost is not None]
    if len(known) == len(costs):
        return dollars(sum(known))
    if not known:
        return "an unknown amount"
    return f"{dollars(sum(known))}, plus an unknown amount for {len(costs) - len(known)} of {len(costs)},"
