"""The agent's requests as evidence: those that were seen, and why others may not have been."""

from collections.abc import Sequence

from agenttest.case.prepare import Prepared
from agenttest.common.values import replace
from agenttest.evidence.observation import Requests
from agenttest.gateway.connection import NO_REQUEST
from agenttest.gateway.log import Log
from agenttest.mcp import stand_ins
from agenttest.network.network import ConnectionAttempt
from agenttest.suite.model import Service
from agenttest.wire import looks_like_generation
from agenttest.wire.exchange import Destination

_OPEN = (
    "the network was open, so a client may have gone past the gateway. Close it, or, if the client obeys "
    "$HTTPS_PROXY, declare the service with `always_seen: true`"
)


def requests_seen(prepared: Prepared, log: Log, connections: Sequence[ConnectionAttempt], part: int) -> Requests:
    unseen = {}
    for name, service in prepared.services.directory.services.items():
        if service.mcp:
            why = _why_server_is_unseen(service, log)
        else:
            why = _why_host_is_unseen(prepared, service, connections)
        if why:
            unseen[name] = why
    requests = prepared.services.requests(log, part)
    return replace(requests, unseen=unseen, elsewhere=_why_any_is_unseen(prepared, connections))


def _why_server_is_unseen(service: Service, log: Log) -> str | None:
    """For a stdio MCP server, which may have been started in an earlier turn."""
    to = Destination("service", service.name)
    own = [exchange for exchange in (*log.earlier, *log.exchanges) if exchange.request.to == to]
    return stand_ins.why_unseen(service, own)


def _why_host_is_unseen(prepared: Prepared, service: Service, connections: Sequence[ConnectionAttempt]) -> str | None:
    """An attempt that failed is no proof that the agent would not have sent it."""
    services = prepared.services
    unread = set(services.proxy.unread_by_service.get(service.name, ()))
    if service.always_seen:
        unread.discard(NO_REQUEST)
    if unread:
        return f"a client of {service.name} {min(unread)}. Only HTTP/1 that trusts $SSL_CERT_FILE can be judged"
    for connection in connections:
        if connection.outcome != "own" and service.name in services.directory.serving(connection.address):
            return f"a connection to {service.name} could not be read as HTTP/1, so it cannot be judged"
    if _may_go_past_the_gateway(prepared) and not service.always_seen:
        return _OPEN
    return None


def _why_any_is_unseen(prepared: Prepared, connections: Sequence[ConnectionAttempt]) -> str | None:
    if _may_go_past_the_gateway(prepared) and prepared.planned.case.services is None:
        return _OPEN
    for address, outcome, _ in connections:
        if outcome == "unrecorded" and address.scheme != "udp":  # it may be a proxy of some kind
            return f"what passed to {address.shown} could not be read. If it is as it should be, declare it as live"
    return None


def _may_go_past_the_gateway(prepared: Prepared) -> bool:
    return prepared.planned.open_network or prepared.environment.network.closing.way == "open"


def hidden_model(prepared: Prepared, log: Log, otherwise_blind: bool) -> str | None:
    """Why tool calls may be missing: the agent asked a model that its suite does not list."""
    for exchange in log.of_kind("service"):
        request = exchange.request
        if request.to.name in prepared.services.directory.declared:
            continue
        asks = looks_like_generation(request.method, request.target, request.json)
        if exchange.shows_hosted_agent or (asks and (otherwise_blind or exchange.hides_tool_calls)):
            return (
                f"the agent called a model at {request.origin}, which was taken for a service. Give that as the "
                "`endpoint` of an entry of spec.models or spec.other_models, with its `api_key_env`"
            )
    return None
