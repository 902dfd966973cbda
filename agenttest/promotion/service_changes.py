"""How the requests to services, and their replies, differ between two promoted tapes."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from agenttest.common.values import as_dict, brief, canonical, shorten
from agenttest.mcp import messages as mcp
from agenttest.promotion.behaviour import MOST_ITEMS, REQUEST_LENGTH
from agenttest.promotion.frozen import Frozen
from agenttest.services.taped import is_a_write
from agenttest.tapes.model import TapedExchange
from agenttest.transcript.build import exchange_of
from agenttest.transcript.call_changes import value_changes
from agenttest.transcript.change import DiffItem
from agenttest.transcript.diff import Absent, Paired, Removed, differences, pair_by_name


def service_changes(old: Frozen, new: Frozen) -> Iterator[DiffItem]:
    """Tells of headers, order and replies, and of the rest only where the lineages do not have it in full."""
    with_headers = all(frozen.tape and frozen.tape.holds_headers for frozen in (old, new))

    def is_same(before: TapedExchange, after: TapedExchange) -> bool:
        if with_headers and _headers(old, before) != _headers(new, after):
            return False
        return _request(old, before) == _request(new, after)

    in_lineages = _lists_requests_in_full(old) and _lists_requests_in_full(new)
    writes = []
    for edit in pair_by_name(old.exchanges("service"), new.exchanges("service"), _name, is_same):
        if not isinstance(edit, Paired):
            if not in_lineages:
                how = "no longer" if isinstance(edit, Removed) else "newly"
                yield DiffItem(f"request {how} sent: {_name(edit.item)}")
            continue
        name = _name(edit.old)
        if with_headers:
            yield from _header_changes(name, _headers(old, edit.old), _headers(new, edit.new))
        if is_a_write(edit.old):
            writes.append(edit)
        before = _request(old, edit.old)
        after = _request(new, edit.new)
        if before == after:
            yield from _reply_change(name, _reply(old, edit.old), _reply(new, edit.new))
        elif not in_lineages:
            yield from map(DiffItem, value_changes(f"request {name}", before, after))
    yield from _order_change(writes)


def _request(frozen: Frozen, taped: TapedExchange) -> object:
    """All of it but what tells of its headers."""
    return frozen.steady.value({key: value for key, value in taped.request.items() if key not in ("headers", "sdk")})


def _headers(frozen: Frozen, taped: TapedExchange) -> object:
    return frozen.steady.value(taped.request.get("headers", {}))


def _header_changes(name: str, old: object, new: object) -> Iterator[DiffItem]:
    for found in differences(old, new):
        if found.recorded is Absent.VALUE:
            how = f"was added, as {brief(found.sent)}"
        elif found.sent is Absent.VALUE:
            how = "was removed"
        else:
            how = f"changed from {brief(found.recorded)} to {brief(found.sent)}"
        yield DiffItem(f"request {name}: the header {found.name} {how}")


def _order_change(writes: Sequence[Paired[TapedExchange]]) -> Iterator[DiffItem]:
    """The first two writes that have swapped. `writes` are in their old order."""
    for first, second in combinations(writes, 2):
        if _precedes(first.old, second.old) and _precedes(second.new, first.new):
            yield DiffItem(f"the order of writes changed: {_name(second.new)} now comes before {_name(first.new)}")
            return


def _precedes(first: TapedExchange, second: TapedExchange) -> bool:
    return first.order is not None and second.order is not None and first.order.precedes(second.order)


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
