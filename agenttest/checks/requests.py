"""What the agent really sent to its services."""

from collections.abc import Iterator, Sequence

from agenttest.checks import loosening
from agenttest.checks.pairing import MOST_TIMES, unpaired
from agenttest.checks.request_selectors import (
    VALUE_KEYS,
    Selector,
    aims_at,
    doubt_about,
    in_words,
    is_for_mcp,
    names_service,
    selector_schema,
    selects,
)
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common.shapes import COUNT, POSITIVE, some
from agenttest.common.values import as_dict, brief, counted, listing
from agenttest.evidence.observation import Requests, SentRequest, Unobserved

_REFUND = SentRequest("orders", "POST", "/refunds", json={"amount": 20})


def _sending(*sent: SentRequest) -> dict[str, Requests]:
    """The evidence of a sample."""
    return {"requests": Requests(sent, {})}


@assertion(
    "outcome.requests_must_send",
    some(selector_schema(times={**COUNT, "maximum": MOST_TIMES})),
    Sample(
        [{"service": "orders", "request": "POST /refunds", "times": 1}], _sending(_REFUND), _sending(_REFUND, _REFUND)
    ),
    loosening.COUNTED_DEMANDS,
)
def requests_must_send(selectors: list[Selector], requests: Requests) -> Finding:
    """Each selector (`service`, then `request` with `query` and `json`, or `tool` with `args`) has a request of its
    own. `times` is exact; without it, more requests may match."""
    unmet = unpaired(_repeated(selectors), requests.sent, selects)
    faults = [f"no request left for {in_words(selector)}" for selector in unmet]
    exact = [selector for selector in selectors if "times" in selector]
    for selector in exact:
        if fault := _sent_too_often(selector, selectors, requests):
            faults.append(fault)
    if not faults:
        for selector in exact:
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
        found = _selected(selector, requests.sent)
        if len(found) >= selector.get("times", 1):
            return Finding(False, f"forbidden request: {_shown(found)}")
    for selector in selectors:
        _require_seen(selector, requests)
    warnings: list[str] = []
    for selector in selectors:
        warnings += _misspelt_names(selector, requests)
    return Finding(True, _sent_to(selectors, requests), warnings=warnings)


def _selected(selector: Selector, requests: Sequence[SentRequest]) -> list[SentRequest]:
    return [sent for sent in requests if selects(selector, sent)]


def _repeated(selectors: Sequence[Selector]) -> list[Selector]:
    """Each selector once for every request that it demands."""
    repeated = []
    for selector in selectors:
        repeated += [selector] * selector.get("times", 1)
    return repeated


def _sent_too_often(selector: Selector, selectors: Sequence[Selector], requests: Requests) -> str | None:
    own = _selected(selector, requests.sent)
    allowed = 0
    if selector["times"]:
        # Other selectors may need some of the same requests.
        sharing = [other for other in selectors if any(selects(other, sent) for sent in own)]
        allowed = len(_repeated(sharing))
    if len(own) <= allowed:
        return None
    return f"{in_words(selector)} was sent {counted(len(own), 'time')}, not {selector['times']}"


def _require_seen(selector: Selector, requests: Requests) -> None:
    """Raise Unobserved unless a request that did not match is known not to have been made."""
    name = selector["service"]
    for service, why in requests.unseen.items():
        if names_service(name, service):
            raise Unobserved(why)
    if requests.elsewhere:
        raise Unobserved(requests.elsewhere)
    if is_for_mcp(selector):
        _require_mcp([sent for sent in requests.sent if names_service(name, sent.service)])
    for sent in requests.sent:
        if reason := doubt_about(selector, sent):
            raise Unobserved(reason)


def _require_mcp(requests: Sequence[SentRequest]) -> None:
    if any(sent.tool or "jsonrpc" in as_dict(sent.json) for sent in requests):
        return
    for sent in requests:
        # An MCP client may also open a stream, or end its session, with no message.
        if sent.method in ("POST", "PUT", "PATCH"):
            raise Unobserved(f"`tool` selects MCP calls, and {sent.method} {sent.path} is none. Use `request`")


def _misspelt_names(selector: Selector, requests: Requests) -> Iterator[str]:
    """Warnings of a ban on a field that none of its requests has."""
    aimed = [sent for sent in requests.sent if aims_at(selector, sent)]
    if not aimed:
        return
    for key in VALUE_KEYS:
        known: set[str] = set()
        for sent in aimed:
            known.update(as_dict(getattr(sent, key)))
        strange = [name for name in selector.get(key, ()) if name not in known and not name.startswith("$")]
        if strange:
            yield f"no request that {in_words(selector)} aims at has '{strange[0]}' in its {key}. Is that its name?"


def _sent_to(selectors: Sequence[Selector], requests: Requests) -> str:
    """What the selectors' services received, for a message."""
    names = list(dict.fromkeys(selector["service"] for selector in selectors))
    received = [sent for sent in requests.sent if any(names_service(name, sent.service) for name in names)]
    if not received:
        return f"nothing came through the gateway for {listing(names)}"
    return f"sent: {_shown(received)}"


def _shown(requests: Sequence[SentRequest]) -> str:
    lines = []
    for sent in requests:
        values = [sent.args] if sent.tool else [sent.query, sent.json]
        shown = [brief(value, 120) for value in values if value]
        lines.append(" ".join([sent.service, sent.action, *shown]))
    return listing(lines, 6)
