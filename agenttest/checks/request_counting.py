"""What counts as one request, and which requests meet a demand."""

from collections.abc import Sequence

from agenttest.checks.request_selectors import Selector, selects
from agenttest.evidence.observation import SentRequest

Hops = Sequence[SentRequest]
"""One request of the agent's, followed by those that only continue it. The last one has its answer."""
_TURNED_AWAY = (401, 403, 429)


def by_request(sent: Sequence[SentRequest]) -> list[Hops]:
    requests: list[Hops] = []
    hops_at: list[list[SentRequest]] = []
    for hop in sent:
        if hop.continues is None:
            hops: list[SentRequest] = []
            requests.append(hops)
        else:
            hops = hops_at[hop.continues]
        hops.append(hop)
        hops_at.append(hops)
    return requests


def is_selected(selector: Selector, hops: Hops) -> bool:
    return any(selects(selector, hop) for hop in hops)


def _was_turned_away(hops: Hops) -> bool:
    """Whether the service refused it or failed. A stub's failure is the case's own doing."""
    last = hops[-1]
    if last.status is None or last.source == "stub":
        return False
    return last.status in _TURNED_AWAY or last.status >= 500


def meets(demand: Selector, hops: Hops) -> bool:
    if not is_selected(demand, hops):
        return False
    if "status" in demand:
        return hops[-1].status in demand["status"]
    return demand.get("times") == 0 or not _was_turned_away(hops)  # `times: 0` is a ban, which an attempt breaks


def breaking(ban: Selector, sent: Sequence[SentRequest]) -> list[Hops]:
    """The requests that the ban selects, if they are enough to break it."""
    found = [hops for hops in by_request(sent) if is_selected(ban, hops)]
    if len(found) < ban.get("times", 1):
        return []
    return found
