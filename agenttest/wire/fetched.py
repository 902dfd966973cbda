"""Replies that are fetched later. Each becomes the reply of the call that asked for it, and so counts once."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from agenttest.common.values import as_dict, as_text, dicts_in, json_or_none, replace, texts_in
from agenttest.wire import decode_reply, path_of, protocol_for
from agenttest.wire.exchange import Exchange
from agenttest.wire.framing import as_sse, frames_of
from agenttest.wire.stored import batch_reply, batch_results, uploaded_requests
from agenttest.wire.turn import ModelReply

_ONE = re.compile(r"(.*/(?:responses|interactions))/(?!compact$|input_tokens$)([^/]+)(?:/cancel)?$")
_OF_BATCH = re.compile(r"/(?:batches|files)/([^/:]+)(?:/results|/content|:download)?$")


def is_fetch(exchange: Exchange) -> bool:
    path = path_of(exchange.request.target)
    wanted = exchange.request.method == "GET" or path.endswith("/cancel")
    return wanted and 200 <= exchange.status < 300 and bool(_ONE.match(path) or _OF_BATCH.search(path))


def attach_fetched(exchanges: Sequence[Exchange]) -> None:
    """May be called again as more arrives."""
    fetches: dict[str, list[Exchange]] = {}
    for fetch in filter(is_fetch, exchanges):
        path = path_of(fetch.request.target)
        if match := _ONE.match(path) or _OF_BATCH.search(path):
            fetches.setdefault(match.groups()[-1], []).append(fetch)
    for call in exchanges if fetches else ():
        if call.request.is_model_call and (own := fetches.get(_id_of(call))):
            for fetch in own:
                fetch.attached = True
            if call.request.is_batch:
                _attach_batch(call, own, fetches, exchanges)
            elif (first := call.reply_so_far()).pending or first.error:
                call.reply = call.named(_latest(call, own) or first)


def foreign_replies(exchanges: Sequence[Exchange]) -> Iterator[tuple[Exchange, ModelReply]]:
    """Fetched, though no call of this case asked for them."""
    for fetch in filter(is_fetch, exchanges):
        if not fetch.attached:
            match, body = _ONE.match(path_of(fetch.request.target)), bytes(fetch.body)
            protocol = protocol_for("POST", match[1]) if match else None
            yield fetch, decode_reply(protocol, 200, body) if protocol else batch_reply(batch_results(body))


def _id_of(call: Exchange) -> str:
    values = dicts_in(frames_of(bytes(call.body[:1_000_000]) if call.body[:1] != b"{" else bytes(call.body)).values)
    holders = (as_dict(value.get("response") or value.get("interaction")) or value for value in values[:3])
    return next(filter(None, (as_text(each.get("id") or each.get("name")) for each in holders)), "").split("/")[-1]


def _latest(call: Exchange, fetches: list[Exchange]) -> ModelReply | None:
    """A poll that holds the ending has it all. A stream that was resumed is read as one, each event once."""
    events: dict[str, dict[str, Any]] = {}
    best = None
    for exchange in (call, *fetches):
        frames = frames_of(bytes(exchange.body))
        if frames.streamed:
            for event in dicts_in(frames.values):
                events[repr(event.get("sequence_number", event.get("event_id", (id(exchange), len(events)))))] = event
        elif exchange is not call:
            polled = decode_reply(call.request.protocol, 200, bytes(exchange.body), exchange.cut)
            if polled.readable and not polled.pending and not (best and polled.error):
                best = polled
    if events and (best is None or best.error):
        streamed = decode_reply(call.request.protocol, 200, as_sse(events.values())[1])
        if best and streamed.error:
            return replace(best, discarded=streamed.calls)
        return streamed
    return best


def _attach_batch(
    call: Exchange, polls: list[Exchange], fetches: dict[str, list[Exchange]], exchanges: Sequence[Exchange]
) -> None:
    files = {text.split("/")[-1] for each in (call, *polls) for text in texts_in(json_or_none(bytes(each.body)))}
    source = as_text(as_dict(call.request.json).get("input_file_id"))
    for upload in exchanges if source else ():
        if path_of(upload.request.target).endswith("/files") and _id_of(upload) == source:
            call.request.decoded = uploaded_requests(upload.request.body)
    failures = {as_text(as_dict(json_or_none(bytes(poll.body))).get("error_file_id")) for poll in polls}
    entries = {}
    for fetch in (fetch for name in files - failures - {source} for fetch in fetches.get(name, ())):
        fetch.attached = True
        if fetch.finished and not fetch.cut:
            for place, entry in enumerate(batch_results(bytes(fetch.body))):
                entries[repr(entry.get("custom_id", entry.get("key", place)))] = entry
    if entries:
        call.reply = call.named(batch_reply(list(entries.values())))
