"""Requests and replies as values in which keys can be looked for."""

from collections.abc import Iterator, Sequence
from typing import Any

from agenttest.secrets.headers import keys_in_header
from agenttest.secrets.redactor import Redactor
from agenttest.tapes.body import with_streams_joined
from agenttest.tapes.logins import Sessions
from agenttest.wire import event_stream
from agenttest.wire.exchange import Exchange, Headers, Request


def said_in_request(request: Request) -> list[Any]:
    """Its target and its body."""
    if isinstance(request.json, dict | list):
        return [request.target, request.json]
    return [request.target, request.body.decode(errors="surrogateescape")]


def said_in_reply(exchange: Exchange) -> list[Any]:
    data = bytes(exchange.body)
    if event_stream.is_event_stream(data):
        events, _ = event_stream.read_events(data)
        return with_streams_joined(event_stream.as_lines(events))
    return with_streams_joined(data.decode(errors="surrogateescape"))


def keys_in_headers(headers: Headers) -> Iterator[str]:
    for name, value in headers:
        yield from keys_in_header(name, value)


def values_of(headers: Headers) -> list[str]:
    return [value for _, value in headers]


class TrafficReader:
    """It tells a redactor of the keys in a log that grows."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._sessions = Sessions()
        self._begun = 0
        self._awaited: list[Exchange] = []
        self._read_up_to: dict[int, int] = {}
        """By the id of an exchange that is not over, the length that its reply had."""

    def catch_up(self, exchanges: Sequence[Exchange]) -> None:
        with self._redactor.lock:
            new = exchanges[self._begun :]
            for exchange in new:
                self._read(exchange.request.headers, said_in_request(exchange.request))
                self._awaited.append(exchange)
                self._begun += 1
            self._awaited = [exchange for exchange in self._awaited if not self._read_reply(exchange)]
            for exchange in new:
                self._redactor.add_found(self._sessions.keys_in_request(exchange.request))

    def _read_reply(self, exchange: Exchange) -> bool:
        """Returns whether that was all of it. A stream is read again each time that it has doubled."""
        is_over = exchange.is_over
        size = len(exchange.body)
        has_grown = exchange.request.to.is_service and size > 2 * self._read_up_to.get(id(exchange), 0)
        if is_over or has_grown:
            self._read_up_to[id(exchange)] = size
            said = said_in_reply(exchange)
            self._read(exchange.headers, said)
            if exchange.request.to.is_service:
                self._redactor.add_found(self._sessions.keys_in_reply(exchange, said))
        return is_over

    def _read(self, headers: Headers, said: list[Any]) -> None:
        self._redactor.add_found(keys_in_headers(headers))
        self._redactor.note([values_of(headers), said])
