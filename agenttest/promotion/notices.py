"""What `promote` and `mutate` say about the world outside the tape."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from agenttest.checks.scope import expected_violations
from agenttest.common import limits
from agenttest.common.values import listing
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import Receipt
from agenttest.suite.services import Address, declarations
from agenttest.tapes.format import read_tape

_LARGE = limits.MB


class RealEffects:
    """Says, once each, what running a case again does for real."""

    def __init__(self, command: str, say: Callable[[str], None]) -> None:
        self._command, self._say = command, say
        self._said: set[str] = set()

    def announce(self, planned: PlannedCase) -> None:
        if planned.open_network and not planned.sandboxed:
            notice = f"{self._command} runs the agent again with an open network, so its tools reach real services."
        elif live := [service.name for service in planned.declared_services if service.live]:
            notice = f"{self._command} reaches these live services again for real: {', '.join(live)}."
        else:
            return
        if notice not in self._said:
            self._said.add(notice)
            self._say(notice)


def _unrecorded(receipt: Receipt) -> list[Address]:
    connections = receipt.get("connections", ())
    return [Address.from_shown(each["address"]) for each in connections if each["outcome"] == "unrecorded"]


def _services_block(suite: str, receipts: Sequence[Receipt], live: Collection[str] = ()) -> str:
    """It names every host that the suite's cases used, since with a `services` key any other is refused."""
    own = [receipt for receipt in receipts if receipt["suite"] == suite]
    addresses = [Address.of(origin) for receipt in own for origin in receipt.get("hosts", ())]
    addresses += [address for receipt in own for address in _unrecorded(receipt)]
    lines = declarations({address: address.service_name for address in addresses}, live)
    return "\n".join(["  services:", *(f"    {line}" for line in lines)])


def why_unrecorded(planned: PlannedCase, receipt: Receipt, receipts: Sequence[Receipt]) -> str | None:
    """Why a recording cannot replay. `receipts` are all those of its run."""
    excuses = any(expected_violations.id in part.expect for part in planned.case.parts)
    if planned.open_network or planned.case.services is not None or excuses:  # the proof shows whether that covers it
        return None
    if not (addresses := _unrecorded(receipt)):
        return None
    return (
        f"it tried to reach {listing([address.shown for address in addresses])}, which is no HTTP or was not running, "
        "so a tape cannot stand for it. If the agent can do without, list that in `expected_violations`. To reach it "
        "for real in every replay, add this under spec, and promote again:\n"
        f"{_services_block(receipt['suite'], receipts)}"
    )


def large_services(receipts: Sequence[Receipt], promoted: Sequence[tuple[Receipt, bytes]]) -> Iterator[str]:
    """A warning for each suite in which an undeclared host adds much to the tapes."""
    sizes: dict[str, Counter[str]] = defaultdict(Counter)
    for receipt, tape in promoted:
        hosts = {Address.of(origin).authority for origin in receipt.get("hosts", ())}
        if not hosts:
            continue
        lines = tape.split(b"\n")
        for exchange in read_tape(tape).of_kind("service"):
            if (service := exchange.request["service"]) in hosts:
                sizes[receipt["suite"]][service] += len(lines[exchange.line - 1])
    for suite, by_host in sizes.items():
        if large := {host: size for host, size in by_host.items() if size > _LARGE}:
            added = ", ".join(f"{host} adds {size / limits.MB:.1f} MB" for host, size in large.items())
            yield (
                f"{suite}: {added} to the tapes. To reach that for real in every replay instead, add this under spec, "
                f"and record again:\n{_services_block(suite, receipts, large)}"
            )
