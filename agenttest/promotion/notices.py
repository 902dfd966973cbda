"""What `promote` and `mutate` say about the world outside the tape."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from agenttest.common.values import listing
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import Receipt


class RealEffects:
    """Says, once each, what running a case again does for real."""

    def __init__(self, command: str, say: Callable[[str], None]) -> None:
        self._command, self._say = command, say
        self._said: set[str] = set()

    def announce(self, planned: PlannedCase, runs_tools: bool) -> None:
        services = planned.case.services
        if services is None and runs_tools:
            notice = (
                f"{self._command} runs the agent's tools again for real. "
                "If they call an API, name it under spec.services, and record again to freeze it too."
            )
        elif live := [name for name, service in (services or {}).items() if service.live]:
            notice = f"{self._command} reaches these live services again for real: {', '.join(live)}."
        else:
            return
        if notice not in self._said:
            self._said.add(notice)
            self._say(notice)


def silent_services(promoted: Iterable[tuple[PlannedCase, Receipt]]) -> Iterator[str]:
    """A warning for each suite that has a service of which nothing was seen, although tools ran."""
    suites: dict[str, list[tuple[PlannedCase, Receipt]]] = defaultdict(list)
    for planned, receipt in promoted:
        suites[planned.suite.name].append((planned, receipt))
    for suite, cases in suites.items():
        if any("requests" in receipt.get("listings", {}) for _, receipt in cases):
            continue  # the receipt has only the first of them
        seen = {request["service"] for _, receipt in cases for request in receipt.get("requests", ())}
        silent = {
            name
            for planned, receipt in cases
            for name, service in (planned.case.services or {}).items()
            if receipt["tool_calls"] and not (name in seen or service.live or service.always_seen or planned.sandboxed)
        }
        if silent:
            yield (
                f"{suite}: tools ran, but no promoted case sent anything to {listing(sorted(silent))}. A client that "
                "ignores the proxy reaches the real service in every replay. Check with `agenttest run --sandbox`, "
                "or vouch for the client with the service's `always_seen: true`."
            )
