"""A request of the runner's own. It goes the way of the agent's, so it is metered, logged and taped like them."""

import threading
import time
from collections.abc import Callable

from agenttest.errors import Failure
from agenttest.gateway.channel import Channel
from agenttest.gateway.dispatcher import Dispatcher
from agenttest.gateway.log import LiveLog, Log
from agenttest.gateway.threads import in_a_thread
from agenttest.wire.exchange import Headers, Request

_TICK = 0.05


class _Nobody:
    """The runner reads its reply in the log."""

    hung_up = False

    def has_left(self) -> bool:
        return False

    def send_whole(self, status: int, headers: Headers, body: bytes) -> None:
        pass

    def send_head(self, status: int, headers: Headers) -> None:
        pass

    def send_chunk(self, chunk: bytes) -> None:
        pass

    def send_end(self) -> None:
        pass


def send(request: Request, channel: Channel, log: LiveLog, timeout: float, cancelled: Callable[[], bool]) -> Log:
    """Give the part of the log that holds this request. It has no exchange if the budget did not allow one."""
    request.to = channel.to
    dispatcher = Dispatcher(log)
    carried_before = len(channel.carried)
    done = threading.Event()

    def answer() -> None:
        try:
            dispatcher.answer(request, channel, _Nobody())
        except Exception as error:  # a thread that died quietly would leave a hole in the evidence
            dispatcher.halt(Failure.of_crash("the gateway", error))
        finally:
            done.set()

    deadline = time.monotonic() + timeout
    in_a_thread(answer)
    while not done.wait(_TICK):
        if time.monotonic() > deadline or cancelled():
            break
    dispatcher.close(log.now())
    return Log(channel.carried[carried_before:], dispatcher.failure or channel.overspending(over=True))
