"""The back end that sends a request on to the real service."""

import re
from collections.abc import Callable, Iterator

import httpx2

from agenttest.common import limits
from agenttest.gateway.backend import Halt, ReplyCut, Response, broken_off, error_response
from agenttest.gateway.compression import ENCODINGS, BadEncoding, decompressed
from agenttest.gateway.forward import Forwarder, body_of, forwardable, raw_body_of, send
from agenttest.gateway.pool import Pool
from agenttest.secrets.redactor import Redactor
from agenttest.suite.model import Service
from agenttest.suite.services import Address
from agenttest.tapes.stored_objects import GZIP, is_stored_object, without_checksums
from agenttest.wire.exchange import Headers, Request

_TRUST_ADVICE = "If a private CA signed its certificate, export SSL_CERT_FILE where you run agenttest"
_CLIENT_CERTIFICATE_ADVICE = "It wants the client's certificate, so declare it as tcp://HOST:PORT with `live: true`"
_JSON_STREAM = re.compile("ndjson|jsonl|stream|seq")


class ServiceForwarder(Forwarder):
    def __init__(
        self, service: Service, pool_to: Callable[[str], Pool], own_origin: str | None, may_be_down: bool
    ) -> None:
        """`own_origin` is the service's on the gateway. A host that `may_be_down` is one such as a model makes up."""
        self._service = service
        self._pool_to = pool_to
        self._own_origin = own_origin
        self._may_be_down = may_be_down
        self._origin = Address.of(service.url or "").origin

    def _follow(self, request: Request) -> tuple[str, httpx2.Response]:
        """A redirect is the agent's own to follow."""
        dropped = {"proxy-authorization"}
        if not request.origin:
            dropped.add("host")  # it names the gateway
        headers = [(name, value) for name, value in forwardable(request.headers) if name not in dropped]
        origin = request.origin or self._origin
        body = request.encoded or request.body
        # The target goes unchanged, since it may be signed.
        return origin, send(self._pool_to(origin), request.method, origin, headers, body, request.target)

    def _when_unreachable(self, request: Request, error: Exception) -> Response:
        origin = request.origin or self._origin
        message = f"cannot reach the service {self._service.name} at {origin}: {error}"
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise Halt("infra", f"{message}. {_TRUST_ADVICE}") from None
        if "CERTIFICATE_REQUIRED" in str(error):
            raise Halt("infra", f"{message}. {_CLIENT_CERTIFICATE_ADVICE}") from None
        if not self._may_be_down:
            raise Halt("infra", f"{message}. Start it, or stub it") from None
        self.unreachable = f"{origin} could not be reached, so the agent got a 502 for it, as a replay will."
        return error_response(502, "the host could not be reached")

    def _returned(self, request: Request, url: str, reply: httpx2.Response, headers: Headers) -> Response:
        kept = [(name, self._relinked(value, request)) for name, value in headers]
        if request.method != "HEAD":
            kept = _without(kept, "content-length")
        encoding = reply.headers.get("content-encoding", "").lower()
        if encoding in GZIP and is_stored_object(kept):
            return self._stored_object(request, reply, kept)
        if encoding in ENCODINGS:
            kept = without_checksums(_without(kept, "content-encoding"))
        chunks = body_of(reply, Redactor())
        may_hold_links = _is_one_json_value(reply) and not request.origin
        has_length = reply.headers.get("content-length", "").isdigit()
        if not (has_length or may_hold_links or request.method == "HEAD"):
            return Response(reply.status_code, kept, chunks)
        response = Response(reply.status_code, kept, self._whole(chunks))
        return self._with_links(response, request, reply)

    def _stored_object(self, request: Request, reply: httpx2.Response, headers: Headers) -> Response:
        """The agent gets it compressed, since its client may check it or hand it on. The log gets it plain."""
        raw = self._whole(raw_body_of(reply))
        if not isinstance(raw, bytes) or not raw:
            return Response(reply.status_code, headers, raw)
        try:
            plain = self._whole(decompressed([raw], "gzip"))
        except BadEncoding:  # as a range of it is
            return Response(reply.status_code, headers, raw)
        return self._with_links(Response(reply.status_code, headers, plain, encoded=raw), request, reply)

    def _whole(self, chunks: Iterator[bytes]) -> bytes | Iterator[bytes]:
        body = bytearray()
        try:
            for chunk in chunks:
                body += chunk
                if len(body) > limits.BODY_BYTES:
                    most = limits.BODY_BYTES // limits.MB
                    raise Halt("infra", f"a reply of {self._service.name} is past the limit of {most} MB")
        except ReplyCut:
            return broken_off(bytes(body))
        return bytes(body)

    def _with_links(self, response: Response, request: Request, reply: httpx2.Response) -> Response:
        if not isinstance(response.body, bytes) or not _is_one_json_value(reply):
            return response
        body = self._relinked(response.body.decode("latin-1"), request).encode("latin-1")
        if body == response.body:
            return response
        return Response(response.status, without_checksums(_without(response.headers, "content-encoding")), body)

    def _relinked(self, text: str, request: Request) -> str:
        """A client that was given the gateway's address must not be led past it, as by a redirect or a next page."""
        if request.origin or not self._own_origin:
            return text
        return re.sub(re.escape(self._origin) + r"(?![\w.:-])", self._own_origin, text)


def _without(headers: Headers, dropped: str) -> Headers:
    return [(name, value) for name, value in headers if name != dropped]


def _is_one_json_value(reply: httpx2.Response) -> bool:
    content_type = reply.headers.get("content-type", "")
    return "json" in content_type and not _JSON_STREAM.search(content_type)
