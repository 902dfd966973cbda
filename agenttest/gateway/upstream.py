"""The back end that forwards to a real server. It alone holds the real key."""

import ipaddress
import os
import re
import socket
import ssl
import threading
import urllib.request
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

import certifi
import httpx2

from agenttest.common.redaction import SHORTEST_KEY, Redactor
from agenttest.gateway.backend import Backend, ReplyCut, Response, error_response
from agenttest.gateway.compression import ENCODINGS, BadEncoding, decompressed
from agenttest.wire.exchange import Headers, Request

_CONNECT_TIMEOUT = 15.0
_PER_HOP = {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "proxy-connection"}
_REFRAMED = {"content-length", "content-encoding"}
_NOT_FORWARDED = {*_PER_HOP, *_REFRAMED, "host", "expect", "accept-encoding", "http2-settings"}
_NOT_RETURNED = {*_PER_HOP, *_REFRAMED, "set-cookie", "alt-svc"}
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_KEY_PARAMETER = r"(?<=[?&])key={}(&|$)"


def join_url(endpoint: str, target: str) -> str:
    """Agents send /v1/...; an endpoint may end in /v1, have no version, or have its own, as in /v1beta/openai."""
    base = endpoint.rstrip("/").removesuffix("/v1")
    if re.search(r"/v\d\w*(/|$)", urlsplit(base).path):
        target = re.sub(r"^/v\d\w*(?=/)", "", target)
    return base + target


def _proxy_for(endpoint: str) -> str | None:
    parts = urlsplit(endpoint)
    host = parts.hostname or ""
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return None
    if host == "localhost" or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _trust() -> ssl.SSLContext | bool:
    """The authorities that the environment names, or else certifi's: a slim container has none of its own."""
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return True
    return ssl.create_default_context(cafile=certifi.where())


class Pool:
    """Connections to one endpoint, kept open from one case to the next of the same job."""

    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        self._transport: httpx2.HTTPTransport | None = None
        self._streams: weakref.WeakSet[Any] = weakref.WeakSet()
        self._lock = threading.Lock()

    def send(self, request: httpx2.Request) -> httpx2.Response:
        with self._lock:
            # A bare transport keeps no cookies and follows no redirects. Loading certificates is slow.
            transport = self._transport = self._transport or httpx2.HTTPTransport(
                verify=self.endpoint.lower().startswith("https") and _trust(),
                proxy=_proxy_for(self.endpoint),
                limits=httpx2.Limits(max_connections=None, keepalive_expiry=30),
            )
        request.extensions |= {
            "trace": self._trace,
            "timeout": httpx2.Timeout(None, connect=_CONNECT_TIMEOUT).as_dict(),
        }
        return transport.handle_request(request)

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            with self._lock:
                self._streams.add(info["return_value"])

    def close(self) -> None:
        """Break every connection, which also tells the model to stop work that nobody waits for."""
        with self._lock:
            transport, self._transport = self._transport, None
            streams = list(self._streams)
        for stream in streams:
            with suppress(OSError):
                socket.socket.shutdown(stream.get_extra_info("socket"), socket.SHUT_RDWR)
        if transport:
            transport.close()


class UpstreamBackend(Backend):
    def __init__(self, pool: Pool, token: str, key: str | None) -> None:
        self._pool, self._token, self._key = pool, token, key
        self._redactor = Redactor([key] if key and len(key) >= SHORTEST_KEY else [])

    def respond(self, request: Request, main: bool) -> Response:
        url = join_url(self._pool.endpoint, self._keyed_target(request.target))
        headers = [(name.encode(), value.encode("latin-1")) for name, value in self._keyed_headers(request.headers)]
        try:
            reply = self._pool.send(httpx2.Request(request.method, url, headers=headers, content=request.body))
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            self.unreachable = self._redactor.text(f"cannot reach {self._pool.endpoint}: {error}")
            return error_response(502, "the upstream could not be reached", retry=True)
        kept = [(n, self._redactor.text(v)) for n, v in reply.headers.multi_items() if n not in _NOT_RETURNED]
        return Response(reply.status_code, kept, self._body(reply))

    def _keyed_target(self, target: str) -> str:
        replacement = rf"key={quote(self._key, safe='')}\1" if self._key else ""
        keyed, count = re.subn(_KEY_PARAMETER.format(re.escape(self._token)), replacement, target)
        return keyed.rstrip("?&") if count else target

    def _keyed_headers(self, headers: Headers) -> Iterator[tuple[str, str]]:
        yield "accept-encoding", "identity"
        for name, value in headers:
            if name in _KEY_HEADERS and self._token in value:
                if self._key:
                    yield name, value.replace(self._token, self._key)
            elif name not in _NOT_FORWARDED:
                yield name, value

    def _body(self, reply: httpx2.Response) -> Iterator[bytes]:
        held, chunks = b"", reply.iter_raw()  # httpx2 would expand a whole chunk at once, to gigabytes
        for encoding in reversed(reply.headers.get_list("content-encoding", split_commas=True)):
            if encoding.lower() in ENCODINGS:
                chunks = decompressed(chunks, encoding.lower())
        try:
            for chunk in chunks:
                ready, held = self._redactor.split_stream(held + chunk)
                if ready:
                    yield ready
        except (httpx2.HTTPError, BadEncoding):
            raise ReplyCut from None
        finally:
            reply.close()
        if held:
            yield held
