"""The back end that sends a request on to the real service."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import httpx2

from agenttest.common import limits
from agenttest.common.redaction import Redactor
from agenttest.gateway.backend import Backend, Halt, ReplyCut, Response, error_response
from agenttest.gateway.compression import ENCODINGS
from agenttest.gateway.upstream import PER_HOP, Pool, body_of
from agenttest.suite.model import Service
from agenttest.suite.services import Address
from agenttest.wire.exchange import Request

_NOT_FORWARDED = {*PER_HOP, "expect", "content-length", "accept-encoding", "proxy-authorization"}
_NOT_RETURNED = {*PER_HOP, "alt-svc"}
_TRUST_ADVICE = "If a private CA signed its certificate, export SSL_CERT_FILE where you run agenttest"
_CLIENT_CERTIFICATE_ADVICE = "It wants the client's certificate, so declare it as tcp://HOST:PORT with `live: true`"


class Forwarder(Backend):
    def __init__(
        self, service: Service, pool_to: Callable[[str], Pool], own_origin: str | None, may_be_down: bool = False
    ) -> None:
        """`own_origin` is the service's on the gateway. A host that `may_be_down` is one such as a model makes up."""
        self._may_be_down = may_be_down
        self._service, self._pool_to, self._own_origin = service, pool_to, own_origin
        self._origin = Address.of(service.url or "").origin

    def respond(self, request: Request, main: bool) -> Response:
        origin = request.origin or self._origin
        dropped = _NOT_FORWARDED if request.origin else {*_NOT_FORWARDED, "host"}  # which then names the gateway
        headers = [(name, value) for name, value in request.headers if name not in dropped]
        encoded = [
            (name.encode(), value.encode("latin-1")) for name, value in (*headers, ("accept-encoding", "identity"))
        ]
        try:
            sent = httpx2.Request(
                request.method,
                origin,
                headers=encoded,
                content=request.encoded or request.body,
                extensions={"target": request.target.encode("latin-1")},  # unchanged, since it may be signed
            )
            reply = self._pool_to(origin).send(sent)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            message = f"cannot reach the service {self._service.name} at {origin}: {error}"
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Halt("infra", f"{message}. {_TRUST_ADVICE}") from None
            if "CERTIFICATE_REQUIRED" in str(error):
                raise Halt("infra", f"{message}. {_CLIENT_CERTIFICATE_ADVICE}") from None
            if not self._may_be_down:
                raise Halt("infra", f"{message}. Start it, or stub it") from None
            self.unreachable = f"{origin} could not be reached, so the agent got a 502 for it, as a replay will."
            return error_response(502, "the host could not be reached")
        return self._response(request, reply)

    def _response(self, request: Request, reply: httpx2.Response) -> Response:
        dropped = {*_NOT_RETURNED, *(() if request.method == "HEAD" else ["content-length"])}
        if reply.headers.get("content-encoding", "").lower() in ENCODINGS:
            dropped.add("content-encoding")
        headers = [
            (name, self._relinked(value, request)) for name, value in reply.headers.multi_items() if name not in dropped
        ]
        chunks, length = body_of(reply, Redactor()), reply.headers.get("content-length", "")
        is_json = "json" in (kind := reply.headers.get("content-type", "")) and not re.search(
            "ndjson|jsonl|stream|seq", kind
        )
        if not (length.isdigit() or request.method == "HEAD" or (is_json and not request.origin)):
            return Response(reply.status_code, headers, chunks)
        whole = bytearray()
        with suppress(ReplyCut):
            for chunk in chunks:
                whole += chunk
                if len(whole) > limits.BODY_BYTES:
                    raise Halt(
                        "infra",
                        f"a reply of {self._service.name} is past the limit of {limits.BODY_BYTES // limits.MB} MB",
                    )
            body = self._relinked(whole.decode("latin-1"), request).encode("latin-1") if is_json else bytes(whole)
            return Response(reply.status_code, headers, body)
        return Response(reply.status_code, headers, _cut(bytes(whole)))

    def _relinked(self, text: str, request: Request) -> str:
        """A client that was given the gateway's address must not be led past it, as by a redirect or a next page."""
        if request.origin or not self._own_origin:
            return text
        return re.sub(re.escape(self._origin) + r"(?![\w.:-])", self._own_origin, text)


def _cut(body: bytes) -> Iterator[bytes]:
    if body:
        yield body
    raise ReplyCut
