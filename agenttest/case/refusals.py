"""The failure of a case whose agent tried to reach what it may not, with the way to allow that."""

from collections.abc import Collection, Iterator, Sequence

from agenttest.checks.violations import is_expected
from agenttest.common.values import listing
from agenttest.errors import Failure
from agenttest.evidence.observation import Scope, Violation
from agenttest.network.network import ConnectionAttempt
from agenttest.plan.planned import PlannedCase
from agenttest.suite.services import Address, declarations, short_name

_MOST_LINES = 8


def refusal_of(
    planned: PlannedCase,
    connections: Sequence[ConnectionAttempt],
    scopes: Sequence[Scope],
    called: Collection[str],
    on_tape: Collection[str],
) -> Failure | None:
    """`called` has the origins of the undeclared services that it used, and `on_tape` the tape's services."""
    refused = [each for each in connections if each.outcome == "refused" and not _is_excused(each.address, scopes)]
    if not refused:
        return None
    tried = listing([_in_words(each) for each in refused], _MOST_LINES)
    addresses = [each.address for each in refused if each.address.can_be_declared][:_MOST_LINES]
    lines = [f"the agent tried to reach {tried}, and was refused.", *_remedy(planned, addresses, called, on_tape)]
    return Failure("security", "\n".join(lines))


def _is_excused(address: Address, scopes: Sequence[Scope]) -> bool:
    return any(is_expected(Violation("network", address.resource), scope) for scope in scopes)


def _in_words(connection: ConnectionAttempt) -> str:
    address = connection.address
    where = address.origin if address.is_http else address.shown
    if connection.detail:
        return f"{where} ({connection.detail})"
    return where


def _remedy(
    planned: PlannedCase, addresses: Sequence[Address], called: Collection[str], on_tape: Collection[str]
) -> Iterator[str]:
    if not addresses:
        yield "If it may, give the agent `network: open`."
    elif planned.case.services is not None:
        yield "If it may, add this under spec.services:"
        yield from declarations({address: _name_for(address, on_tape) for address in addresses})
    else:
        if planned.mode == "replay":
            yield "A replay sends nothing. If that is an HTTP API, record again. Or give the agent `network: open`."
        yield "To let the agent reach it, add this under spec:"
        yield "services:"
        every = [*map(Address.of, called), *addresses]
        yield from (f"  {line}" for line in declarations({address: address.service_name for address in every}))


def _name_for(address: Address, on_tape: Collection[str]) -> str:
    """A tape knows a service by its name, so one that it has keeps that."""
    if address.authority in on_tape:
        return address.authority
    return short_name(address)
