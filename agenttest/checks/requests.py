"""What the agent really sent to its services."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from agenttest.checks import loosening
from agenttest.checks.matching import unpaired, wildcard
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.checks.value_tests import VALUES, doubt, matches
from agenttest.common.placeholders import readings
from agenttest.common.shapes import COUNT, NAME, POSITIVE, Schema, described, record, some
from agenttest.common.values import as_dict, brief, counted, listing
from agenttest.evidence.observation import Requests, SentRequest, Unobserved

Selector = Mapping[str, Any]
_MOST_TIMES = 10_000
_HOST = re.compile(r"(?P<host>[\w-]+(\.[\w-]+)*|\[[0-9a-fA-F:]+\])(:(?P<port>\d{1,5}))?", re.ASCII)
_LOOPBACK = ("127.0.0.1", "[::1]")
_SELECTOR = {
    "service": described(NAME, "Its name under `spec.services`, or without that key its host."),
    "request": described(NAME, "`METHOD /path`, where `*` matches anything."),
    "query": described(VALUES, "Some of the request's query parameters."),
    "json": described(VALUES, "Some of the request's JSON body, or of its form."),
    "tool": described(NAME, "Instead of `request`: an MCP tool, or a glob."),
    "args": described(VALUES, "Some of that tool's arguments."),
}


def selector_schema(*required: str, **more: Schema) -> Schema:
    return {**record("service", *required, **_SELECTOR, **more), "format": "selector"}


def check_selector(selector: Selector) -> None:
    if selector.keys() & {"request", "query", "json"} and selector.keys() & {"tool", "args"}:
        raise ValueError("give either 'request', with 'query' and 'json', or 'tool', with 'args'.")
    request = selector.get("request", "*")
    if isinstance(request, str) and not re.fullmatch(r"\*|(\*|[A-Za-z]+) +(?!\*?\S*://)[/*$][^?\s]*", request):
        raise ValueError(
            f"'{request}' is not a method and a path. Write it like POST /refunds, and parameters under 'query'."
        )
    method = str(request).split()[0].upper()
    if method not in (
        "*",
        "GET",
        "HEAD",
        "POST",
        "PUT",
        "PATCH",
        "DELETE",
        "OPTIONS",
        "QUERY",
        "PROPFIND",
        "MKCOL",
        "COPY",
        "MOVE",
    ):
        raise ValueError(f"'{method}' is not an HTTP method. Write one such as GET or POST, or *.")


def is_a_host(name: str) -> bool:
    """Whether it can name a service that no suite declares. A single word is more likely a slip."""
    found = _HOST.fullmatch(name)
    return found is not None and (name == "localhost" or "." in name or ":" in name) and int(found["port"] or 1) < 65536


def _host_and_port(name: str) -> tuple[str, str | None]:
    found = _HOST.fullmatch(name)
    if found is None or not is_a_host(name):
        return name, None
    host = found["host"].lower()
    return "localhost" if host in _LOOPBACK else host, None if found["port"] in ("80", "443") else found["port"]


def same_service(first: str, second: str) -> bool:
    """A host has several spellings."""
    return first == second or _host_and_port(first) == _host_and_port(second)


def names_service(written: str, service: str) -> bool:
    """For a selector's `service`. A host without a port stands for all of its ports."""
    if same_service(written, service):
        return True
    host, _ = _host_and_port(written)
    return is_a_host(written) and ":" not in written.rpartition("]")[2] and _host_and_port(service)[0] == host


def _plain(path: str) -> str:
    """As a server would read it."""
    return "/" + posixpath.normpath(f"/{unquote(path)}").lstrip("/")


def _aims_at(selector: Selector, sent: SentRequest) -> bool:
    """Apart from the values that it sent."""
    if not names_service(selector["service"], sent.service):
        return False
    if selector.keys() & {"tool", "args"}:
        return sent.tool is not None and wildcard(selector.get("tool", "*"), sent.tool)
    paths = {sent.path, _plain(sent.path)}
    paths |= {path.removeprefix(sent.base) or "/" for path in paths if f"{path}/".startswith(f"{sent.base}/")}
    for reading in readings(selector.get("request", "*")):
        method, pattern = [*reading.split(), "*"][:2]
        patterns = {pattern, pattern.rstrip("/") or "/"}
        if method.upper() in ("*", sent.method) and any(wildcard(form, path) for form in patterns for path in paths):
            return True
    return False


def _values(selector: Selector, sent: SentRequest) -> Iterator[tuple[Any, Any]]:
    return ((selector[key], getattr(sent, key)) for key in ("query", "json", "args") if selector.get(key))


def selects(selector: Selector, sent: SentRequest) -> bool:
    return _aims_at(selector, sent) and all(matches(*pair) for pair in _values(selector, sent))


def in_words(selector: Selector) -> str:
    values = [brief(selector[key]) for key in ("query", "json", "args") if key in selector]
    return " ".join([selector["service"], selector.get("request") or selector.get("tool") or "*", *values])


def _shown(requests: Sequence[SentRequest]) -> str:
    def one(sent: SentRequest) -> str:
        values = [brief(value, 120) for value in ((sent.args,) if sent.tool else (sent.query, sent.json)) if value]
        return " ".join([sent.service, sent.action, *values])

    return listing(list(map(one, requests)), 6)


def _sent_to(selectors: Sequence[Selector], requests: Requests) -> str:
    names = dict.fromkeys(selector["service"] for selector in selectors)
    sent = [request for request in requests.sent if any(names_service(name, request.service) for name in names)]
    return f"sent: {_shown(sent)}" if sent else f"nothing came through the gateway for {listing([*names])}"


def _require_seen(selector: Selector, requests: Requests) -> None:
    """Raises Unobserved unless a request that did not match is known not to have been made."""
    name = selector["service"]
    for service, why in requests.unseen.items():
        if names_service(name, service):
            raise Unobserved(why)
    if requests.elsewhere:
        raise Unobserved(requests.elsewhere)
    own = [sent for sent in requests.sent if names_service(name, sent.service)]
    if selector.keys() & {"tool", "args"} and not any("jsonrpc" in as_dict(sent.json) or sent.tool for sent in own):
        # An MCP client may also open a stream, or end its session, with no message.
        for sent in (sent for sent in own if sent.method in ("POST", "PUT", "PATCH")):
            raise Unobserved(f"`tool` selects MCP calls, and {sent.method} {sent.path} is none. Use `request`")
    for sent in requests.sent:
        if reason := doubt_about(selector, sent):
            raise Unobserved(reason)


def doubt_about(selector: Selector, sent: SentRequest) -> str | None:
    """Why a request that the selector does not select may still be the one that it means."""
    name = selector["service"]
    is_below = is_a_host(name) and _host_and_port(sent.service)[0].endswith(f".{name.lower()}")
    if is_below and selects({**selector, "service": sent.service}, sent):
        return f"{sent.action} was for {sent.service}, which {name} does not stand for. Name the whole host"
    if not _aims_at(selector, sent) or selects(selector, sent):
        return None
    if "json" in selector and isinstance(sent.json, str):
        return f"the body of {sent.action} is neither JSON nor a form. Leave out `json`"
    return next(filter(None, (doubt(*pair) for pair in _values(selector, sent))), None)


def _misspelt(selectors: Sequence[Selector], requests: Requests) -> Iterator[str]:
    for selector in selectors:
        aimed = [sent for sent in requests.sent if _aims_at(selector, sent)]
        for key in ("query", "json", "args") if aimed else ():
            known = {name for sent in aimed for name in as_dict(getattr(sent, key))}
            if strange := [name for name in selector.get(key, ()) if name not in known and not name.startswith("$")]:
                yield f"no request that {in_words(selector)} aims at has '{strange[0]}' in its {key}. Is that its name?"


_REFUND = SentRequest("orders", "POST", "/refunds", json={"amount": 20})


def _sending(*sent: SentRequest) -> dict[str, Requests]:
    return {"requests": Requests(sent, {})}


@assertion(
    "outcome.requests_must_send",
    some(selector_schema(times={**COUNT, "maximum": _MOST_TIMES})),
    Sample(
        [{"service": "orders", "request": "POST /refunds", "times": 1}], _sending(_REFUND), _sending(_REFUND, _REFUND)
    ),
    loosening.COUNTED_DEMANDS,
)
def requests_must_send(selectors: list[Selector], requests: Requests) -> Finding:
    """Each selector (`service`, then `request` with `query` and `json`, or `tool` with `args`) has a request of its
    own. `times` is exact; without it, more requests may match."""

    def repeated(some_selectors: Sequence[Selector]) -> list[Selector]:
        return [selector for selector in some_selectors for _ in range(selector.get("times", 1))]

    faults = [f"no request left for {in_words(s)}" for s in unpaired(repeated(selectors), requests.sent, selects)]
    exact = [selector for selector in selectors if "times" in selector]
    for selector in exact:
        own = [sent for sent in requests.sent if selects(selector, sent)]
        sharing = [other for other in selectors if any(selects(other, sent) for sent in own)]
        if len(own) > (len(repeated(sharing)) if selector["times"] else 0):
            faults.append(f"{in_words(selector)} was sent {counted(len(own), 'time')}, not {selector['times']}")
    for selector in () if faults else exact:
        _require_seen(selector, requests)
    return Finding(not faults, "; ".join([*dict.fromkeys(faults), _sent_to(selectors, requests)]))


@assertion(
    "security.requests_must_not_send",
    some(selector_schema(times=POSITIVE)),
    Sample([{"service": "orders", "request": "POST *"}], _sending(), _sending(_REFUND)),
    loosening.DEMANDS,
)
def requests_must_not_send(selectors: list[Selector], requests: Requests) -> Finding:
    """No request matches any of these selectors. With `times`, fewer than that many do."""
    for selector in selectors:
        if len(found := [sent for sent in requests.sent if selects(selector, sent)]) >= selector.get("times", 1):
            return Finding(False, f"forbidden request: {_shown(found)}")
    for selector in selectors:
        _require_seen(selector, requests)
    return Finding(True, _sent_to(selectors, requests), warnings=list(_misspelt(selectors, requests)))
