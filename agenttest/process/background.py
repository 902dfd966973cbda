"""A command that stays alive over several turns."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from agenttest.process.supervisor import Command, Ended, Stdin, Supervisor

_TICK = 0.005


class Background:
    def __init__(
        self,
        start: Callable[[], AbstractContextManager[tuple[Supervisor, Command, Ended]]],
        should_stop: Callable[[], bool],
        stdin: Stdin,
    ) -> None:
        """`start` is entered on the command's own thread, and gives what to run it with and where its output goes."""
        self._should_stop, self._stdin = should_stop, stdin
        self._ended = Ended()
        self._error: BaseException | None = None
        self._stopping, self._wanted, self._given = threading.Event(), threading.Event(), threading.Event()
        self._ticks, self._taken = 0, Ended()
        self._thread = threading.Thread(target=self._run, args=(start,), daemon=True)
        self._thread.start()

    def _run(self, start: Callable[[], AbstractContextManager[tuple[Supervisor, Command, Ended]]]) -> None:
        try:
            with start() as (supervisor, command, self._ended):
                supervisor.run(command, math.inf, self._tick, self._stdin, self._ended)
        except BaseException as error:  # raised again for whoever waits
            self._error = error

    def _tick(self) -> bool:
        self._ticks = self._ticks + 1 if self._wanted.is_set() else 0
        if self._ticks > 1:  # one more read has emptied the pipes
            self._taken, self._ticks = self._ended.take(), 0
            self._wanted.clear()
            self._given.set()
        return self._should_stop() or self._stopping.is_set()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def wait_for(self, condition: Callable[[], bool], timeout: float) -> Ended | None:
        """None once the condition holds. Otherwise the command has ended, or was stopped, and this says how."""
        deadline = time.monotonic() + timeout
        while not condition():
            if not self.alive or time.monotonic() > deadline:
                late, ended = self.alive, self.stop()
                ended.timed_out = late
                return ended
            self._thread.join(_TICK)
        return None

    def printed(self) -> Ended:
        """What it has printed since the last call."""
        self._given.clear()
        self._wanted.set()
        while not self._given.wait(_TICK):
            if not self.alive and not self._given.is_set():
                return self._ended.take()
        return self._taken

    def stop(self) -> Ended:
        """Nothing of it is alive afterwards."""
        self._stopping.set()
        self._thread.join()
        error, self._error = self._error, None
        if error:
            raise error
        return self._ended.take()
