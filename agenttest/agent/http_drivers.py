"""Agents behind HTTP: a server that the runner starts for each case, or one that is already running."""

import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from agenttest.agent.drivers import Answer, Host
from agenttest.agent.http_reply import BadReply, Reading, read_reply
from agenttest.agent.http_request import Interrupted, Request, bare_request, connect_to, exchange, request_for
from agenttest.agent.launch import Launch
from agenttest.agent.listener import Listener, have_ended
from agenttest.common.placeholders import ENV, expand
from agenttest.common.values import replace
from agenttest.errors import SetupError
from agenttest.process.background import Background
from agenttest.process.supervisor import Capture, Command, Ended, Supervisor
from agenttest.suite.formats import parse_duration

_POLL = 0.05
_SETTLE = "500ms"
_MOST_COMPUTING = 3.0
_TIME_TO_STOP = 5.0
_TIME_FOR_WRAPPERS = 0.5
_KILLED = (
    f"the server was still running {_TIME_TO_STOP:g}s after SIGTERM and was killed, so what it had left to do is not "
    "checked. Have it stop on SIGTERM, or raise http.settle."
)


class _HttpDriver:
    def __init__(self, launch: Launch, provided: Mapping[str, str], url: str) -> None:
        self._launch, self._spec, self._url = launch, launch.agent.launch.http or {}, url
        self._secrets = {ENV + name: provided.get(name, "") for name in launch.agent.launch.secret_env}
        self._deadline, self._is_ready = 0.0, False
        self._waiting_for = ""

    @property
    def _late(self) -> bool:
        return time.monotonic() > self._deadline

    def _get_ready(self, connect: Callable[[], socket.socket | None], give_up: Callable[[], bool]) -> None:
        """Raises Interrupted."""
        path, last = self._spec.get("ready"), "got no reply"
        while not self._is_ready:
            if give_up():
                raise Interrupted
            if peer := connect():
                if path is None:
                    peer.close()
                    break
                self._waiting_for = f"the server never got ready: GET {path} {last}"
                with suppress(BadReply):
                    reply = exchange(peer, self._probe(path), give_up)
                    if reply.ok:
                        break
                    last = f"answered {reply.status}"
                    self._waiting_for = f"the server never got ready: GET {path} {last}"
            time.sleep(_POLL)
        self._is_ready, self._waiting_for = True, "the server did not finish its reply"

    def _probe(self, path: str) -> Request:
        return bare_request(self._spec, self._url, "GET", path, self._launch.values | self._secrets)

    def _ask(self, peer: socket.socket, give_up: Callable[[], bool]) -> Reading:
        request = request_for(self._spec, self._url, self._launch.values | self._secrets, self._launch.history)
        return read_reply(exchange(peer, request, give_up), self._spec.get("output"))


def _answer(ended: Ended, reading: Reading | None = None, alive: bool = False) -> Answer:
    output, reading = Capture(), reading or Reading("")
    output.add(reading.text.encode(errors="replace"))
    return Answer(replace(ended, warning=reading.warning), output, alive, service=True, error=reading.error)


class RunningServiceDriver(_HttpDriver):
    command = None

    def send(self, host: Host, timeout: float) -> Answer:
        self._deadline = time.monotonic() + timeout

        def give_up() -> bool:
            return self._late or host.should_stop()

        try:
            if "ready" in self._spec:
                self._get_ready(self._connect, give_up)
            with self._connect() as peer:
                return _answer(Ended(0), self._ask(peer, give_up))
        except Interrupted:
            return _answer(Ended(timed_out=self._late, fault=self._waiting_for if self._late else None))
        except BadReply as error:
            return _answer(Ended(0, fault=str(error)))

    def _connect(self) -> socket.socket:
        try:
            return connect_to(self._url)
        except OSError as error:
            raise SetupError(f"cannot reach {self._url}: {error}. Start the server, or correct `url`") from None

    def finish(self, timeout: float) -> None:
        return None


class ServiceDriver(_HttpDriver):
    """The runner stops the server, so its exit code says nothing. Here 0 stands for "it was not cut short"."""

    def __init__(self, launch: Launch, provided: Mapping[str, str], supervisor: Supervisor) -> None:
        super().__init__(launch, provided, f"http://127.0.0.1:{launch.values['port']}")
        spec, self._supervisor = launch.agent.launch, supervisor
        self.command: Command = launch.agent_command(expand([*spec.command, *spec.args], launch.values), provided)
        self._running: tuple[Background, Listener] | None = None

    @contextmanager
    def _started(self, host: Host) -> Iterator[tuple[Supervisor, Command, Ended]]:
        with host.enclose(self.command) as (wrapped, ended):
            yield self._supervisor, wrapped, ended

    def send(self, host: Host, timeout: float) -> Answer:
        self._deadline = time.monotonic() + timeout
        if not self._running:
            port = self._launch.values["port"]
            listener = Listener(self._supervisor.pid, int(port), host.socket_inside)
            self._running = Background(lambda: self._started(host), host.should_stop, host.stdin), listener
            self._waiting_for = f"the server never got ready: none of its processes listens on ${{port}} ({port})"
        process, listener = self._running
        reading = None

        def give_up() -> bool:
            return self._late or not process.alive

        try:
            self._get_ready(listener.connect, give_up)
            with listener.connect() or self._not_listening() as peer:
                reading = self._ask(peer, give_up)
            self._waiting_for = "the server replied, but did not then stay quiet for http.settle"
            self._settle(host, listener, give_up)
            if not listener.holders():
                self._not_listening()
        except Interrupted:
            return _answer(self._cut_short(None), reading)
        except BadReply as error:
            self._until(lambda: False, _TIME_FOR_WRAPPERS)  # if it is dying, let it say why
            return _answer(self._cut_short(str(error)), reading)
        return _answer(replace(process.printed(), exit_code=0), reading, alive=True)

    @staticmethod
    def _not_listening() -> socket.socket:
        raise BadReply("the server no longer listens on its port")

    def _settle(self, host: Host, listener: Listener, give_up: Callable[[], bool]) -> None:
        """What a server does after its reply belongs to the turn too, so wait until it has been quiet for a while."""
        quiet = parse_duration(self._spec.get("settle", _SETTLE))
        before, heard = host.activity(), time.monotonic()
        computed = heard
        while (now := time.monotonic()) < computed + quiet:
            time.sleep(min(2 * _POLL, quiet))
            if give_up():
                raise Interrupted
            if (activity := host.activity()) is None or activity != before:
                before, heard = activity, time.monotonic()
                computed = heard
            elif now < heard + _MOST_COMPUTING and listener.is_computing():
                computed = time.monotonic()

    def _until(self, condition: Callable[[], bool], patience: float) -> bool:
        """Or until the command has ended."""
        assert self._running
        deadline = time.monotonic() + patience
        while self._running[0].alive and not condition():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def _cut_short(self, fault: str | None) -> Ended:
        assert self._running
        (process, _), self._running = self._running, None
        alive, ended = process.alive, process.stop()
        if alive:
            return replace(ended, exit_code=0 if fault else None, timed_out=not fault, fault=fault or self._waiting_for)
        if (code := ended.exit_code) is None:  # the runner ended the case, and says why
            return ended
        how = f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
        when = "before the case was over" if self._is_ready else "before it was ready"
        return replace(ended, exit_code=0, fault="; ".join(filter(None, [f"the server {how} {when}", fault])))

    def finish(self, timeout: float) -> Ended | None:
        """It is asked to stop, so that what it does on its way out is seen."""
        if not self._running:
            return None
        process, listener = self._running
        if not timeout or not (servers := listener.ask_to_stop()):
            return self._cut_short("the server no longer listens on its port")
        obeyed = self._until(lambda: have_ended(servers), _TIME_TO_STOP)
        for number in (signal.SIGTERM, signal.SIGKILL):
            if not self._until(lambda: False, _TIME_FOR_WRAPPERS if obeyed else 0):
                listener.signal_all(number)
        self._until(lambda: False, _TIME_FOR_WRAPPERS)
        self._running = None
        return replace(process.stop(), exit_code=0, warning=None if obeyed else _KILLED)
