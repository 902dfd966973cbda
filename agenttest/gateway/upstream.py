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
from urllib.parse import quote, urljoin, urlsplit

import certifi
import httpx2

from agenttest.common import limits
from agenttest.common.redaction import SHORTEST_KEY, Redactor
from agenttest.gateway.backend import Backend, Halt, ReplyCut, Response, error_response
from agenttest.gateway.compression import ENCODINGS, BadEncoding, decompressed
from agenttest.gateway.links import LINK_HEADERS, LINKED, may_bring_links, split_origin, with_links
from agenttest.wire import path_of
from agenttest.wire.exchange import Headers, Request

_CONNECT_TIMEOUT = 15.0
PER_HOP = {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "proxy-connection"}
_REFRAMED = {"content-length", "content-encoding"}
_NOT_FORWARDED = {*PER_HOP, *_REFRAMED, "host", "expect", "accept-encoding", "http2-settings"}
_NOT_RETURNED = {*PER_HOP, *_REFRAMED, "set-cookie", "alt-svc"}
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_KEY_PARAMETER = r"(?<=[?&])key={}(&|$)"
_CREDENTIAL = re.compile("auth|key|token|secret|cookie")
_VERSION = r"/v\d\w*"
_MOST_REDIRECTS = 10
_BAD_PROXY = (
    "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. It must be http://, https:// or socks5://, and "
    "the last needs `pip install socksio`. To do without it, add the upstream's host to NO_PROXY"
)


def join_url(endpoint: str, request: Request) -> str:
    """As the client would join them, were the endpoint its base URL. A version is never doubled."""
    base, target = endpoint.rstrip("/"), request.target
    if base.endswith("/v1"):
        return base.removesuffix("/v1") + target
    path = urlsplit(base).path
    # OpenAI's clients have /v1 from the gateway's base URL. Anthropic's and Gemini's add a version of their own.
    anthropic = "anthropic-version" in dict(request.headers) or path_of(target).startswith("/v1/messages")
    gemini = "x-goog-api-key" in dict(request.headers) or re.match(r"/v1(beta|alpha)/", target)
    own_version = anthropic or (gemini and not re.search("/(projects|publishers)/|/openai$", path))
    if re.search(f"{_VERSION}$" if own_version else f"{_VERSION}(/|$)", path):
        target = re.sub(f"^{_VERSION}(?=/)", "", target)
    return base + target


def _same_server(endpoint: str, url: str) -> bool:
    """A move from HTTP to HTTPS on the usual ports stays with the server."""
    here, there = httpx2.URL(endpoint), httpx2.URL(url)
    secured = there.scheme == "https" and there.port is None
    return (here.host, here.port) == (there.host, there.port) and (here.scheme == there.scheme or secured)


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
        self._elsewhere: dict[str, Pool] = {}
        self._lock = threading.Lock()

    def send(self, request: httpx2.Request) -> httpx2.Response:
        origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
        home = httpx2.URL(self.endpoint)
        if (request.url.scheme, request.url.netloc) != (home.scheme, home.netloc):  # it may need another proxy, or TLS
            with self._lock:
                other = self._elsewhere.setdefault(origin, Pool(origin))
            return other.send(request)
        with self._lock:
            transport = self._transport = self._transport or self._connect()
        request.extensions |= {
            "trace": self._trace,
            "timeout": httpx2.Timeout(None, connect=_CONNECT_TIMEOUT).as_dict(),
        }
        return transport.handle_request(request)

    def _connect(self) -> httpx2.HTTPTransport:
        """A bare transport keeps no cookies and follows no redirects. Loading certificates is slow."""
        try:
            return httpx2.HTTPTransport(
                verify=self.endpoint.lower().startswith("https") and _trust(),
                proxy=_proxy_for(self.endpoint),
                limits=httpx2.Limits(max_connections=None, keepalive_expiry=30),
            )
        except (ImportError, ValueError):
            raise Halt("infra", _BAD_PROXY) from None

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            with self._lock:
                self._streams.add(info["return_value"])

    def close(self) -> None:
        """Break every connection, which also tells the model to stop work that nobody waits for."""
        with self._lock:
            transport, self._transport = self._transport, None
            streams, others = list(self._streams), list(self._elsewhere.values())
        for other in others:
            other.close()
        for stream in streams:
            with suppress(OSError):
                socket.socket.shutdown(stream.get_extra_info("socket"), socket.SHUT_RDWR)
        if transport:
            transport.close()


class UpstreamBackend(Backend):
    def __init__(self, pool: Pool, token: str, key: str | None, address: str = "", first_link: int = 0) -> None:
        """`address` is the gateway's."""
        self._pool, self._token, self._key, self._address = pool, token, key, address
        self._first_link = first_link
        self._mask(key)
        self._origins: list[str] = []
        """Those that the upstream has linked to."""

    def _mask(self, *keys: str | None) -> None:
        self._redactor = Redactor(key for key in keys if key and len(key) >= SHORTEST_KEY)

    def respond(self, request: Request, main: bool) -> Response:
        try:
            url, reply = self._follow(request)
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            self.unreachable = self._redactor.text(f"cannot reach {self._endpoint_for(request)}: {error}")
            return error_response(502, "the upstream could not be reached", retry=True)
        kept = [
            (name, self._redactor.text(self._on_gateway(urljoin(url, value)) if name in LINK_HEADERS else value))
            for name, value in reply.headers.multi_items()
            if name not in _NOT_RETURNED
        ]
        body = body_of(reply, self._redactor)
        has_links = may_bring_links(request) and not path_of(request.target).endswith("/results")
        return Response(reply.status_code, kept, self._relinked(body) if has_links else body)

    def _follow(self, request: Request) -> tuple[str, httpx2.Response]:
        """Redirects are followed here, so that a call is one exchange, under the path that names its protocol."""
        url, method, body = self._url_of(request), request.method, request.body
        for _ in range(_MOST_REDIRECTS + 1):
            reply = self._send(request, method, url, body)
            if not reply.has_redirect_location:
                return url, reply
            reply.close()
            url = self._unkeyed(urljoin(url, reply.headers["location"]))
            if (reply.status_code == 303 and method != "HEAD") or (reply.status_code < 303 and method == "POST"):
                method, body = "GET", b""
        raise httpx2.TooManyRedirects(f"it redirected more than {_MOST_REDIRECTS} times")

    def _send(self, request: Request, method: str, url: str, body: bytes) -> httpx2.Response:
        if self._gets_key(url):
            url = self._keyed_target(url)
            headers = self._authorized(request, method, url, body)
        else:
            harmless = [header for header in request.headers if not _CREDENTIAL.search(header[0])]
            headers = list(self._keyed_headers(harmless))
        encoded = [(name.encode(), value.encode("latin-1")) for name, value in headers]
        return self._pool.send(httpx2.Request(method, url, headers=encoded, content=body))

    def _gets_key(self, url: str) -> bool:
        return _same_server(self._pool.endpoint, url)

    def _authorized(self, request: Request, method: str, url: str, body: bytes) -> Headers:
        return list(self._keyed_headers(request.headers))

    def _endpoint_for(self, request: Request) -> str:
        return self._pool.endpoint

    def _url_of(self, request: Request) -> str:
        linked = LINKED.fullmatch(request.target)
        if linked and 0 <= (place := int(linked[1]) - self._first_link) < len(self._origins):
            return self._origins[place] + linked[2]
        if request.origin and self._gets_key(request.origin):
            return request.origin + request.target  # it came by the proxy, with its whole path
        return join_url(self._pool.endpoint, request)

    def _on_gateway(self, url: str) -> str:
        origin, target = split_origin(self._unkeyed(url))
        if origin == self._pool.endpoint.rstrip("/").removesuffix("/v1"):
            return self._address + target
        if origin not in self._origins:
            self._origins.append(origin)
        return f"{self._address}/agenttest-link/{self._first_link + self._origins.index(origin)}{target}"

    def _relinked(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        whole = bytearray()
        for chunk in chunks:
            whole += chunk
            if len(whole) > limits.BODY_BYTES:
                break  # the gateway refuses it
        yield with_links(bytes(whole), self._on_gateway)

    def _unkeyed(self, url: str) -> str:
        """An upstream may repeat the key in an address that it hands out."""
        if self._key:
            url = re.sub(_KEY_PARAMETER.format(re.escape(quote(self._key, safe=""))), rf"key={self._token}\1", url)
        return self._redactor.text(url)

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


def body_of(reply: httpx2.Response, redactor: Redactor) -> Iterator[bytes]:
    held, chunks = b"", reply.iter_raw()  # httpx2 would expand a whole chunk at once, to gigabytes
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
