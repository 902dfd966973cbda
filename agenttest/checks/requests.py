"""What the agent really sent to its services."""

from collections.abc import Iterator, Sequence

from agenttest.checks import loosening
from agenttest.checks.near_requests import near_miss
from agenttest.checks.pairing import MOST_TIMES, unpaired
from agenttest.checks.request_counting import Hops, breaking, by_request, is_selected, meets
from agenttest.checks.request_selectors import (
    VALUE_KEYS,
    Selector,
    aims_at,
    doubt_about,
    expected_value,
    in_words,
    is_for_mcp,
    names_service,
    selector_schema,
    sent_value,
)
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common.shapes import COUNT, POSITIVE, described, some
from agenttest.common.values import as_dict, brief, counted, listing
from agenttest.evidence.observation import Requests, SentRequest, Unobserved
from agenttest.secrets.headers import without_keys
from agenttest.wire.exchange import READING_METHODS

_REFUND = SentRequest("orders", "POST", "/refunds", json={"amount": 20})
_MAY_HAVE_BEEN_DONE = (500, 502, 504)
_STATUSES = described(some({"type": "integer", "minimum": 100, "maximum": 599}), "The HTTP statuses that it may get.")


def _sending(*sent: SentRequest) -> dict[str, Requests]:
    """The evidence of a sample."""
    return {"requests": Requests(sent, {})}


@assertion(
    "outcome.requests_must_send",
    some(selector_schema(times={**COUNT, "maximum": MOST_TIMES}, status=_STATUSES)),
    Sample(
        [{"service": "orders", "request": "POST /refunds", "times": 1}], _sending(_REFUND), _sending(_REFUND, _REFUND)
    ),
    loosening.COUNTED_DEMANDS,
)
def requests_must_send(selectors: list[Selector], requests: Requests) -> Finding:
    """Each selector (`service`, then `request` with `query` and `json`, or `tool` with `args`) has a request of its
    own. `times` is exact; without it, more requests may match. One that a service answered with 401, 403, 429 or 5xx
    counts only if `status` names that."""
    sent = by_request(requests.sent)
    faults = [_unmet(selector, sent) for selector in unpaired(_repeated(selectors), sent, meets)]
    exact = [selector for selector in selectors if "times" in selector]
    for selector in exact:
        if fault := _sent_too_often(selector, selectors, sent):
            faults.append(fault)
    if not faults:
        for selector in exact:
            _require_seen(selector, requests)
            _require_known_count(selector, sent)
            if selector["times"] == 0 and "status" not in selector:
                _require_good_aim(selector, requests)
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
        if found := breaking(selector, requests.sent):
            return Finding(False, f"forbidden request: {_shown([hops[0] for hops in found], [selector])}")
    for selector in selectors:
        _require_seen(selector, requests)
        _require_good_aim(selector, requests)
    warnings: list[str] = []
    for selector in selectors:
        warnings += _misspelt_names(selector, requests)
    return Finding(True, _sent_to(selectors, requests), warnings=warnings)


def _unmet(selector: Selector, sent: Sequence[Hops]) -> str:
    fault = f"no request left for {in_words(selector)}"
    answered_otherwise = [hops for hops in sent if is_selected(selector, hops) and not meets(selector, hops)]
    if not answered_otherwise:
        return fault
    hops = answered_otherwise[-1]
    status = hops[-1].status
    fault += f": it was answered with {status or 'nothing'}"
    if "status" in selector:
        return f"{fault}, not {' or '.join(map(str, selector['status']))}"
    return f"{fault}. Check the service and its key, or, if that answer is meant, add `status: {status}`"


def _repeated(selectors: Sequence[Selector]) -> list[Selector]:
    """Each selector once for every request that it demands."""
    repeated = []
    for selector in selectors:
        repeated += [selector] * selector.get("times", 1)
    return repeated


def _sent_too_often(selector: Selector, selectors: Sequence[Selector], sent: Sequence[Hops]) -> str | None:
    own = [hops for hops in sent if meets(selector, hops)]
    allowed = 0
    if selector["times"]:
        # Other selectors may need some of the same requests.
        sharing = [other for other in selectors if any(meets(other, hops) for hops in own)]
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


def _require_known_count(selector: Selector, sent: Sequence[Hops]) -> None:
    """A write that ended in such an error may have been carried out, and then its retry did it twice."""
    if "status" in selector:
        return
    for hops in sent:
        last = hops[-1]
        is_in_doubt = last.status in _MAY_HAVE_BEEN_DONE and last.method not in READING_METHODS
        if is_in_doubt and is_selected(selector, hops) and not meets(selector, hops):
            raise Unobserved(
                f"{last.action} was answered with {last.status}, so it may have been carried out as well. Record "
                "again, or add `status` to count only the requests that got that answer"
            )


def _require_good_aim(ban: Selector, requests: Requests) -> None:
    if reason := near_miss(ban, requests):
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
            known.update(as_dict(sent_value(sent, key)))
        strange = [name for name in expected_value(selector, key) if name not in known and not name.startswith("$")]
        if strange:
            yield f"no request that {in_words(selector)} aims at has '{strange[0]}' in its {key}. Is that its name?"


def _sent_to(selectors: Sequence[Selector], requests: Requests) -> str:
    """What the selectors' services received, for a message."""
    names = list(dict.fromkeys(selector["service"] for selector in selectors))
    received = [sent for sent in requests.sent if any(names_service(name, sent.service) for name in names)]
    if not received:
        return f"nothing came through the gateway for {listing(names)}"
    return f"sent: {_shown(received, selectors)}"


def _shown(requests: Sequence[SentRequest], selectors: Sequence[Selector]) -> str:
    """Of their headers, only those that a selector names."""
    named = {name for selector in selectors for name in expected_value(selector, "headers")}
    lines = []
    for sent in requests:
        values = [sent.args] if sent.tool else [sent.query, sent.json]
        values.append(without_keys({name: value for name, value in sent.headers.items() if name in named}))
        shown = [brief(value, 120) for value in values if value]
        lines.append(" ".join([sent.service, sent.action, *shown]))
    return listing(lines, 6)
