"""Where the wire may have left a tool call out."""

from collections.abc import Iterator, Sequence

from agenttest.wire import path_of
from agenttest.wire.builtin_tools import is_known
from agenttest.wire.exchange import Exchange
from agenttest.wire.fetched import foreign_replies

_REPORT = "have the agent send a tool_call event for each call and set `reports_tools: true`"


def gaps_in(exchanges: Sequence[Exchange]) -> Iterator[str]:
    """Why any call at all may be missing, with the remedy."""
    for call in _accepted(exchanges):
        yield from _gaps_in_call(call)
    for fetch, reply in foreign_replies(exchanges):
        if reply.calls or reply.discarded or reply.unknown:
            path = path_of(fetch.request.target)
            yield f"{path} holds tool calls that were asked for outside this case. Submit it here, or {_REPORT}"


def _gaps_in_call(call: Exchange) -> Iterator[str]:
    path = path_of(call.request.target)
    if call.reply.pending:
        yield (
            f"the reply to {path} was left to be fetched later and never was, so its tool calls are unknown. "
            "Have the agent wait for it"
        )
    for kind in call.reply.unknown:
        yield f"the reply to {path} holds the unknown type {kind}, which may be a tool call. Upgrade, or {_REPORT}"
    if call.made_up or call.request.decoded is None:
        return
    for kind in call.request.decoded.builtins:
        if not is_known(kind):
            yield (
                f"the request to {path} offers {kind}, which the provider runs and no known field of a reply "
                f"shows. Take it out, or {_REPORT}"
            )


def silent_tools(exchanges: Sequence[Exchange]) -> list[str]:
    """Tools that may have run although no reply shows it."""
    silent = []
    for call in _accepted(exchanges):
        if call.made_up or call.request.decoded is None:
            continue
        for name in call.request.decoded.silent:
            if not any(shown.is_named(name) for shown in call.reply.calls):
                silent.append(name)
    return silent


def _accepted(exchanges: Sequence[Exchange]) -> list[Exchange]:
    return [call for call in exchanges if call.request.is_model_call and 200 <= call.status < 300]
