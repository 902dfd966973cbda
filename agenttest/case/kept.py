"""For `refresh --from-miss`: which of a recording's calls came from the old tape, and what the others cost."""

from collections.abc import Sequence

from agenttest.case.collect import usage_of
from agenttest.case.prepare import Prepared
from agenttest.gateway.budget import Spending
from agenttest.gateway.from_miss import OldTape
from agenttest.gateway.server import GatewayLog
from agenttest.report.model import Kept, OwnCalls, Receipt
from agenttest.report.transcript import token_counts
from agenttest.wire.exchange import Exchange


def note_kept(receipt: Receipt, prepared: Prepared, old: OldTape, log: GatewayLog, own: Sequence[Exchange]) -> None:
    planned, agents = prepared.planned, log.exchanges
    kept = [exchange for exchange in (*agents, *own) if exchange.source == "tape"]
    if not kept and not any(exchange.source == "tape" for exchange in log.served):
        return
    paid: list[Exchange] = []
    spent = Spending()
    for model, others, exchanges in (
        (planned.model, planned.other_models, agents),
        (planned.judge, (), [exchange for exchange in own if exchange.request.to.kind == "judge"]),
        (planned.user, (), [exchange for exchange in own if exchange.request.to.kind == "user"]),
    ):
        sent = [exchange for exchange in exchanges if exchange.source != "tape" and not exchange.injected]
        if model and sent:
            paid += sent
            spent += prepared.channels.meter(model, {}, others).spending(sent)
    on_tape = len(old.tape.exchanges)
    # Services were reached anew, and may have been sent something else.
    whole = old.replays and not paid and len(kept) == on_tape and not log.served
    calls = sum(exchange.request.is_model_call for exchange in kept)
    receipt["kept"] = Kept(llm_calls=calls, recorded_at=old.recorded_at, whole=whole)
    receipt["paid"] = OwnCalls(
        model=planned.model.name,
        llm_calls=spent.llm_calls,
        tokens=token_counts(usage_of([exchange for exchange in paid if exchange.request.is_model_call]).tokens),
        cost_usd=None if spent.no_usage or spent.unpriced else spent.usd,
    )
