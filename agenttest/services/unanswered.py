"""The back ends of a service that neither a tape nor the real server answers."""

from agenttest.gateway.backend import Backend, Failing, Response
from agenttest.gateway.stubs import stub_to_write
from agenttest.services.requests import sent_request
from agenttest.suite.model import Service
from agenttest.wire.exchange import Request


class Discarded(Backend):
    source = "discarded"

    def respond(self, request: Request, main: bool) -> Response:
        return Response(200, [], b"", made_up=True, source=self.source)


def only_stubs(service: Service) -> Failing:
    """What stands behind the stubs of a scripted case."""

    def why(request: Request) -> str:
        sent = sent_request(request, service)
        message = f"the agent sent {sent.action} to {sent.service}, and a scripted case forwards nothing."
        return f"{message} Give the case:\n{stub_to_write(sent)}"

    return Failing("tape", "stub", why)


def not_on_tape(service: Service, remark: str) -> Failing:
    """What stands for a service of which the tape has nothing. `remark` says so, and gives the remedy."""

    def why(request: Request) -> str:
        sent = sent_request(request, service)
        return f"the agent tried to send {sent.action} to {sent.service}, {remark}"

    return Failing("tape", "tape", why)
