"""The one way to send a request on to a real server, be it a model's or a service's."""

from abc import abstractmethod
from collections.abc import Iterator

import httpx2

from agenttest.gateway.backend import Backend, ReplyCut, Response
from agenttest.gateway.compression import ENCODINGS, BadEncoding, decompressed
from agenttest.gateway.pool import Pool
from agenttest.secrets.redactor import Redactor
from agenttest.wire.exchange import Headers, Request

_PER_HOP = {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "proxy-connection"}
_NEVER_FORWARDED = {*_PER_HOP, "content-length", "expect", "accept-encoding"}
_NEVER_RETURNED = {*_PER_HOP, "alt-svc"}


class Forwarder(Backend):
    """A subclass says where a request goes, what it becomes on its way back, and what a dead server means."""

    def respond(self, request: Request, main: bool) -> Response:
        try:
            url, reply = self._follow(request)
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            return self._when_unreachable(request, error)
        headers = [(name, value) for name, value in reply.headers.multi_items() if name not in _NEVER_RETURNED]
        return self._returned(request, url, reply, headers)

    @abstractmethod
    def _follow(self, request: Request) -> tuple[str, httpx2.Response]:
        """Send the request with `send`, and give the address that answered with its reply."""

    @abstractmethod
    def _when_unreachable(self, request: Request, error: Exception) -> Response:
        """It may raise Halt instead."""

    @abstractmethod
    def _returned(self, request: Request, url: str, reply: httpx2.Response, headers: Headers) -> Response:
        """What the agent gets. `headers` are those of the reply's that may be passed on."""


def forwardable(headers: Headers) -> Headers:
    """The agent's headers, less those about its own connection. A reply that is not compressed is asked for."""
    kept = [(name, value) for name, value in headers if name not in _NEVER_FORWARDED]
    return [("accept-encoding", "identity"), *kept]


def send(
    pool: Pool, method: str, url: str, headers: Headers, body: bytes, target: str | None = None
) -> httpx2.Response:
    """A `target` is sent to the byte, in place of the path of `url`."""
    encoded = [(name.encode(), value.encode("latin-1")) for name, value in headers]
    extensions = {}
    if target is not None:
        extensions["target"] = target.encode("latin-1")
    return pool.send(httpx2.Request(method, url, headers=encoded, content=body, extensions=extensions))


def raw_body_of(reply: httpx2.Response) -> Iterator[bytes]:
    try:
        yield from reply.iter_raw()
    except httpx2.HTTPError:
        raise ReplyCut from None
    finally:
        reply.close()


def body_of(reply: httpx2.Response, redactor: Redactor) -> Iterator[bytes]:
    held = b""
    chunks = reply.iter_raw()  # httpx2 would expand a whole chunk at once, to gigabytes
    for encoding in reversed(reply.headers.get_list("content-encoding", split_commas=True)):
        if encoding.lower() in ENCODINGS:
            chunks = decompressed(chunks, encoding.lower())
    try:
        for chunk in chunks:
            ready, held = redactor.split_stream(held + chunk)
            if ready:
                yield ready
    except (httpx2.HTTPError, BadEncoding):
        raise ReplyCut from None
    finally:
        reply.close()
    if held:
        yield held
