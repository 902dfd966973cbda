"""Which differences in a request's headers and framing are a miss."""

import pytest

from agenttest.common.forms import fields_of, nested
from agenttest.matching.player import Player
from agenttest.suite.model import MatchRules
from agenttest.tapes.markers import Markers
from agenttest.tapes.reader import read_tape
from agenttest.tapes.stored_objects import as_on_the_wire, wire_of
from agenttest.tapes.writer import write_tape
from agenttest.wire.exchange import MODEL, Destination, Exchange, Request

SHOP = Destination("service", "shop")
STRIPE_9 = {
    "user-agent": "Stripe/v1 PythonBindings/9.12.0",
    "x-stripe-client-user-agent": '{"bindings_version": "9.12.0"}',
    "stripe-version": "2024-04-10",
}
STRIPE_17 = {
    "user-agent": "Stripe/v1 PythonBindings/17.2.0",
    "x-stripe-client-telemetry": '{"last_request_metrics": {"request_duration_ms": 3}}',
    "stripe-version": "2026-09-30.endive",
}
BOTO_1_34 = {
    "user-agent": "Boto3/1.34.162 md/Botocore#1.34.162",
    "authorization": "AWS4-HMAC-SHA256 SignedHeaders=content-md5;host, Signature=0a",
    "x-amz-date": "20261230T055800Z",
    "amz-sdk-request": "attempt=1",
    "content-md5": "XUFAKrxLKna5cZ2REBfFkg==",
}
BOTO_1_45 = {
    "user-agent": "Boto3/1.45.9 md/Botocore#1.45.9",
    "authorization": "AWS4-HMAC-SHA256 SignedHeaders=host, Signature=1b",
    "x-amz-date": "20270101T000000Z",
    "amz-sdk-request": "attempt=2; max=5",
    "x-amz-checksum-crc32": "NhCmhg==",
    "x-amz-sdk-checksum-algorithm": "CRC32",
    "x-amz-checksum-mode": "ENABLED",
    "x-amzn-query-mode": "true",
}
OPENAI_1 = {"user-agent": "OpenAI/Python 1.58.1", "x-stainless-package-version": "1.58.1"}
OPENAI_3 = {"user-agent": "OpenAI/Python 3.76.1", "x-stainless-read-timeout": "600"}


def replays(recorded, sent, bodies=(b"x", b"x"), to=SHOP):
    old, new = (
        Request("POST", "/a", body, list(headers.items()), to=to)
        for headers, body in zip((recorded, sent), bodies, strict=True)
    )
    data = write_tape({"dates": [], "machine": []}, [Exchange(old, False, 200, finished=True)], Markers({}))
    return Player(read_tape(data), MatchRules(), Markers({})).play(new, True) is not None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (STRIPE_9, STRIPE_17),
        (BOTO_1_34, BOTO_1_45),
        (OPENAI_1, OPENAI_3),
        ({}, {"accept": "*/*", "accept-language": "*", "sec-fetch-mode": "cors", "accept-encoding": "br"}),
        ({"x-request-id": "1"}, {"sentry-trace": "2", "x-b3-spanid": "3", "x-correlation-id": "4"}),
        ({"priority": "u=1, i", "x-forwarded-for": "a"}, {"x-retry-attempt": "2", "x-cloud-trace-context": "1/2"}),
        ({"cb-access-sign": "a", "cb-access-timestamp": "1"}, {"cb-access-sign": "b", "cb-access-timestamp": "2"}),
        ({"x-twilio-client": "python-8.1"}, {"x-twilio-client": "python-9.0"}),
        ({"content-type": "text/plain"}, {"content-type": "Text/Plain;charset=UTF-8"}),
        ({"authorization": "Bearer made-up-one"}, {"authorization": "Bearer made-up-two"}),
    ],
)
def test_transport_the_clients_version_and_tracing_may_differ(old, new):
    assert replays(old, new) and replays(new, old)


@pytest.mark.parametrize(
    "name",
    [
        *("x-tenant", "range", "if-match", "prefer", "accept", "accept-language", "content-type", "x-api-version"),
        *("stripe-version", "stripe-account", "x-client-id", "x-booking-date", "x-lock-timeout", "paypal-request-id"),
        *("x-amz-copy-source", "x-amz-acl", "x-http-method-override", "soapaction", "x-dry-run"),
        *("priority", "x-forwarded-user", "upstash-retries", "x-max-retry-count", "x-no-retry", "x-sdk-environment"),
        *("x-amz-meta-app-version", "x-amz-meta-checksum", "x-if-checksum", "x-trace-number", "proxy-country"),
    ],
)
def test_any_other_header_counts(name):
    assert not replays(STRIPE_9 | {name: "one"}, STRIPE_9 | {name: "two"})
    assert not replays({name: "one"}, {})
    assert not replays(BOTO_1_45 | {name: "one"}, BOTO_1_45 | {name: "two"})


def test_a_new_sdk_excuses_only_its_own_version_and_a_key_must_be_there():
    assert not replays(STRIPE_9 | {"x-api-version": "1"}, STRIPE_17 | {"x-api-version": "2"})
    assert not replays({"authorization": "Bearer made-up-one"}, {})


def test_of_a_models_headers_only_the_switches_count():
    beta = {"anthropic-beta": "files-api-2025-04-14,context-1m-2025-08-07"}
    later = {"anthropic-beta": "context-1m-2026-01-01, files-api-2025-04-14", "session_id": "7"}
    assert replays(beta | OPENAI_1, later | OPENAI_3, to=MODEL)
    assert not replays(beta, {"anthropic-beta": "files-api-2025-04-14"}, to=MODEL)


def multipart(boundary, *fields):
    parts = [
        f'--{boundary}\r\ncontent-disposition: form-data; name="{name}"\r\n\r\n{text}\r\n' for name, text in fields
    ]
    return {"content-type": f"multipart/form-data; boundary={boundary}"}, f"{''.join(parts)}--{boundary}--".encode()


def test_framing_may_differ_and_what_it_frames_may_not():
    old, recorded = multipart("XX", ("a", 1), ("b", 2), ("b", 3))
    for fields, is_same in {(("b", 2), ("b", 3), ("a", 1)): True, (("a", 1), ("b", 3), ("b", 2)): False}.items():
        new, sent = multipart("YY", *fields)
        assert replays(old, new, (recorded, sent)) == is_same
    chunked = {"content-encoding": "aws-chunked"}
    assert replays({}, chunked, (b"hello", b"5\r\nhello\r\n0\r\nx-amz-checksum-crc32:NhCmhg==\r\n\r\n"))
    assert not replays({}, chunked, (b"hello", b"5\r\nhallo\r\n0\r\n\r\n"))
    assert replays({}, {}, (b"a=1&b=x+y", b"b=x%20y&a=1"))
    assert not replays({}, {}, (b"a=1&a=2", b"a=2&a=1"))
    assert not replays({}, {}, (b"a[]=1&a[]=2", b"a=1&a=2"))
    assert replays({}, {}, (b"a=1&b=3&a=2", b"b=3&a=1&a=2"))
    assert not replays({}, {}, (b"a=1", b'{"a": "1"}'))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("i[1][p]=b&i[0][p]=a&e[]=x", {"i": [{"p": "a"}, {"p": "b"}], "e": ["x"]}),
        ("m[7]=a", {"m": {"7": "a"}}),
        ("a=1&a[b]=2", {"a": "1", "a[b]": "2"}),
        ("a[b]=2&a=1", {"a": "1", "a[b]": "2"}),
    ],
)
def test_a_forms_names_nest_unless_they_contradict_each_other(text, value):
    assert nested(fields_of(text)) == value


def test_a_checksum_is_replayed_only_with_the_body_that_it_is_of():
    headers = [("x-amz-crc32", "1"), ("etag", "a")]
    wire = wire_of(Exchange(Request("GET", "/", b"", to=SHOP), False, 200, headers, bytearray(b"then")), headers)
    assert as_on_the_wire(wire, headers, b"then") == (headers, None)
    assert as_on_the_wire(wire, headers, b"now") == (headers[1:], None)
