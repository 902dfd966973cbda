"""What `promote` and `mutate` say about the world outside the tape."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from agenttest.checks.scope import expected_violations
from agenttest.common import limits
from agenttest.common.values import listing
from agenttest.plan.planned import PlannedCase
from agenttest.report.model import Receipt
from agenttest.suite.services import Address, declarations
from agenttest.tapes.reader import read_tape

_LARGE = limits.MB


class RealEffects:
    """Says, once each, what running a case again does for real."""

    def __init__(self, command: str, say: Callable[[str], None]) -> None:
        self._command = command
        self._say = say
        self._said: set[str] = set()

    def announce(self, planned: PlannedCase) -> None:
        notice = self._notice(planned)
        if notice and notice not in self._said:
            self._said.add(notice)
            self._say(notice)

    def _notice(self, planned: PlannedCase) -> str | None:
        if planned.open_network and not planned.sandboxed:
            return f"{self._command} runs the agent again with an open network, so its tools reach real services."
        live = [service.name for service in planned.declared_services if service.live]
        if live:
            return f"{self._command} reaches these live services again for real: {', '.join(live)}."
        return None


def _undeclared(receipt: Receipt) -> list[Address]:
    return [Address.of(origin) for origin in receipt.get("hosts", ())]


def _unrecorded(receipt: Receipt) -> list[Address]:
    connections = receipt.get("connections", ())
    return [Address.from_shown(each["address"]) for each in connections if each["outcome"] == "unrecorded"]


def _services_block(suite: str, receipts: Sequence[Receipt], live: Collection[str] = ()) -> str:
    """The YAML names every host that the suite's cases used, since with a `services` key any other is refused."""
    own = [receipt for receipt in receipts if receipt["suite"] == suite]
    addresses: list[Address] = []
    for receipt in own:
        addresses += _undeclared(receipt)
    for receipt in own:
        addresses += _unrecorded(receipt)
    lines = declarations({address: address.service_name for address in addresses}, live)
    return "\n".join(["  services:", *(f"    {line}" for line in lines)])


def why_unrecorded(planned: PlannedCase, receipt: Receipt, receipts: Sequence[Receipt]) -> str | None:
    """Why a recording cannot replay. `receipts` are all those of its run."""
    if planned.open_network or planned.case.services is not None or planned.case.asserts(expected_violations.id):
        return None  # the proof shows whether that covers it
    addresses = _unrecorded(receipt)
    if not addresses:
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
        if by_host := _bytes_by_undeclared_host(receipt, tape):
            sizes[receipt["suite"]].update(by_host)
    for suite, by_host in sizes.items():
        large = {host: size for host, size in by_host.items() if size > _LARGE}
        if large:
            added = ", ".join(f"{host} adds {size / limits.MB:.1f} MB" for host, size in large.items())
            yield (
                f"{suite}: {added} to the tapes. To reach that for real in every replay instead, add this under spec, "
                f"and record again:\n{_services_block(suite, receipts, large)}"
            )


def _bytes_by_undeclared_host(receipt: Receipt, tape: bytes) -> Counter[str]:
    sizes: Counter[str] = Counter()
    hosts = {address.authority for address in _undeclared(receipt)}
    if not hosts:  # spares reading the tape
        return sizes
    lines = tape.split(b"\n")
    for exchange in read_tape(tape).of_kind("service"):
        service = exchange.request["service"]
        if service in hosts:
            sizes[service] += len(lines[exchange.line - 1])
    return sizes
