"""What recording again is likely to cost, and what it did cost. A cost that is unknown is never counted as 0."""

from collections.abc import Sequence

from agenttest.common.values import as_dict, counted, dollars
from agenttest.plan.planned import PlannedCase
from agenttest.report.model import OwnCalls, Receipt


def cost_last_time(cases: Sequence[PlannedCase]) -> str:
    """Each trial is taken to cost what the case's tape did."""
    count = len({planned.slot.stem for planned in cases})
    recording = counted(count, "case")
    if len(cases) > count:
        recording += f" in {counted(len(cases), 'trial')}"
    cost = _in_all([_last_time(planned, "cost_usd") for planned in cases])
    tokens = _sum_if_known([_last_time(planned, "tokens") for planned in cases])
    if cases and tokens is not None:
        cost += f" and used {counted(int(tokens), 'token')}"
    return f"Recording {recording}. Last time that cost {cost}."


def _last_time(planned: PlannedCase, key: str) -> float | None:
    """An amount from the tape's lineage, with the share of the judge and the simulated user."""
    behaviour = as_dict(planned.slot.lineage().get("behaviour"))
    shares = [behaviour.get(key)]
    if planned.judge or planned.user:
        shares.append(behaviour.get(f"other_{key}"))
    return _sum_if_known(shares)


def known_cost(receipts: Sequence[Receipt]) -> float:
    """What can be counted against --max-usd."""
    total = 0.0
    for receipt in receipts:
        for calls in _paid_calls(receipt):
            total += calls["cost_usd"] or 0
    return total


def spent(receipts: Sequence[Receipt]) -> str:
    """Failed cases were paid for too."""
    sentence = f"Spent {_paid_in_words(receipts)}."
    kept = sum(receipt["kept"]["llm_calls"] for receipt in receipts if "kept" in receipt)
    if kept:
        sentence += f" {counted(kept, 'model call')} came from the old tapes."
    return sentence


def _paid_in_words(receipts: Sequence[Receipt]) -> str:
    paid: list[OwnCalls] = []
    case_costs = []
    for receipt in receipts:
        if of_case := _paid_calls(receipt):
            paid += of_case
            case_costs.append(_sum_if_known([calls["cost_usd"] for calls in of_case]))
    if not paid:
        return "nothing"
    count = sum(calls["llm_calls"] for calls in paid)
    words = f"{_in_all(case_costs)} on {counted(count, 'model call')}"
    tokens = [calls["tokens"]["total"] for calls in paid if calls["tokens"]]
    if len(tokens) == len(paid):
        words += f" and {counted(sum(tokens), 'token')}"
    return words


def _paid_calls(receipt: Receipt) -> list[OwnCalls]:
    if "paid" in receipt:  # the other calls came from the old tape
        made = [receipt["paid"]]
    else:
        of_agent = OwnCalls(
            model=receipt["model"],
            llm_calls=receipt["llm_calls"],
            tokens=receipt["tokens"],
            cost_usd=receipt["cost_usd"],
        )
        made = [of_agent]
        if "judge" in receipt:
            made.append(receipt["judge"])
        if "user" in receipt:
            made.append(receipt["user"])
    return [calls for calls in made if calls["llm_calls"] or calls["cost_usd"]]


def _sum_if_known(amounts: Sequence[object]) -> float | None:
    known = [amount for amount in amounts if isinstance(amount, int | float)]
    if len(known) < len(amounts):
        return None
    return sum(known)


def _in_all(costs: Sequence[float | None]) -> str:
    known = [cost for cost in costs if cost is not None]
    if len(known) == len(costs):
        return dollars(sum(known))
    if not known:
        return "an unknown amount"
    return f"{dollars(sum(known))}, plus an unknown amount for {len(costs) - len(known)} of {len(costs)},"
