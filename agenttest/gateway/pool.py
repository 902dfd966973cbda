"""Connections to real servers."""

import ipaddress
import os
import socket
import ssl
import threading
import urllib.request
import weakref
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import certifi
import httpx2

from agenttest.gateway.backend import Halt

_CONNECT_TIMEOUT = 15.0
_BAD_PROXY = (
    "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. It must be http://, https:// or socks5://, and "
    "the last needs `pip install socksio`. To do without it, add the upstream's host to NO_PROXY"
)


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
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    return proxy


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
            if self._transport is None:
                self._transport = self._connect()
            transport = self._transport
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
            transport = self._transport
            self._transport = None
            streams = list(self._streams)
            others = list(self._elsewhere.values())
        for other in others:
            other.close()
        for stream in streams:
            with suppress(OSError):
                socket.socket.shutdown(stream.get_extra_info("socket"), socket.SHUT_RDWR)
        if transport:
            transport.close()
