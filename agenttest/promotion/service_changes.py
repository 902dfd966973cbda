"""How the requests to services, and their replies, differ between two promoted tapes."""

from collections.abc import Iterator

from agenttest.common.values import as_dict, canonical, shorten
from agenttest.mcp import messages as mcp
from agenttest.promotion.behaviour import MOST_ITEMS, REQUEST_LENGTH
from agenttest.promotion.frozen import Frozen
from agenttest.tapes.model import TapedExchange
from agenttest.transcript.build import exchange_of
from agenttest.transcript.call_changes import value_changes
from agenttest.transcript.change import DiffItem
from agenttest.transcript.diff import Paired, Removed, pair_by_name


def service_changes(old: Frozen, new: Frozen) -> Iterator[DiffItem]:
    """Tells of the replies, and of the requests only where the lineages do not have them in full."""

    def is_same(before: TapedExchange, after: TapedExchange) -> bool:
        return bool(old.steady.value(before.request) == new.steady.value(after.request))

    in_lineages = _lists_requests_in_full(old) and _lists_requests_in_full(new)
    for edit in pair_by_name(old.exchanges("service"), new.exchanges("service"), _name, is_same):
        if isinstance(edit, Paired) and is_same(edit.old, edit.new):
            yield from _reply_change(_name(edit.old), _reply(old, edit.old), _reply(new, edit.new))
        elif in_lineages:
            continue
        elif isinstance(edit, Paired):
            before = old.steady.value(edit.old.request)
            after = new.steady.value(edit.new.request)
            yield from map(DiffItem, value_changes(f"request {_name(edit.old)}", before, after))
        elif isinstance(edit, Removed):
            yield DiffItem(f"request no longer sent: {_name(edit.item)}")
        else:
            yield DiffItem(f"request newly sent: {_name(edit.item)}")


def _lists_requests_in_full(frozen: Frozen) -> bool:
    listed = frozen.behaviour.get("requests")
    if not isinstance(listed, list) or len(listed) >= MOST_ITEMS:
        return False
    return all(len(str(line)) <= REQUEST_LENGTH for line in listed)


def _name(taped: TapedExchange) -> str:
    request = taped.request
    action = as_dict(as_dict(request.get("json")).get("params")).get("name")  # an MCP tool's
    if not isinstance(action, str):
        action = f"{request['method']} {request['path']}"
    return shorten(f"{taped.to.name} {action}")


def _reply_change(name: str, old: str, new: str) -> Iterator[DiffItem]:
    if old != new:
        yield DiffItem(f"the reply to {name} differs", f"the reply to {name}", old, new)


def _reply(frozen: Frozen, taped: TapedExchange) -> str:
    """The reply's status and text, less what is new in every run."""
    exchange = exchange_of(taped, frozen.steady)
    if exchange.request.method == mcp.TAPED:
        messages = mcp.messages_in(bytes(exchange.body))
        if messages:
            kept = [message for message in messages if mcp.method_of(message) != "notifications/progress"]
            return f"{exchange.status} " + "\n".join(map(_without_id, kept))
    if exchange.request.is_model_call:
        return f"{exchange.status} {exchange.reply.text}"
    return f"{exchange.status} {exchange.body.decode(errors='replace')}"


def _without_id(message: object) -> str:
    """Ids are the client's own."""
    return canonical({key: value for key, value in as_dict(message).items() if key not in ("jsonrpc", "id")})
