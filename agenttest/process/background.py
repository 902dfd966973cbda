"""A command that stays alive while the runner does other things, as over several turns."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from agenttest.process.command import Command, Ended, Stdin
from agenttest.process.supervisor import Supervisor

Start = Callable[[], AbstractContextManager[tuple[Supervisor, Command, Ended]]]
"""It is entered on the command's own thread, and gives the supervisor, the command, and where its output goes."""
_TICK = 0.005


class Background:
    """Runs a command on a thread of its own. While it lives, only that thread touches its output."""

    def __init__(self, start: Start, should_stop: Callable[[], bool], stdin: Stdin) -> None:
        self._should_stop = should_stop
        self._stdin = stdin
        self._ended = Ended()
        self._error: BaseException | None = None
        self._stopping = threading.Event()

        self._output_wanted = threading.Event()
        self._output_given = threading.Event()
        self._ticks_since_wanted = 0
        self._output = Ended()

        self._thread = threading.Thread(target=self._run, args=(start,), daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def wait_for(self, condition: Callable[[], bool], timeout: float) -> Ended | None:
        """Returns None once the condition holds. Otherwise the command has ended, or was stopped, and this says how."""
        deadline = time.monotonic() + timeout
        while not condition():
            if not self.alive or time.monotonic() > deadline:
                is_late = self.alive
                ended = self.stop()
                ended.timed_out = is_late
                return ended
            self._thread.join(_TICK)
        return None

    def printed(self) -> Ended:
        """Take what the command has printed since the last call."""
        self._output_given.clear()
        self._output_wanted.set()
        while not self._output_given.wait(_TICK):
            if not self.alive and not self._output_given.is_set():
                return self._ended.take()
        return self._output

    def stop(self) -> Ended:
        """Nothing of the command is alive afterwards. What its thread raised is raised here, once."""
        self._stopping.set()
        self._thread.join()
        error = self._error
        self._error = None
        if error:
            raise error
        return self._ended.take()

    def _run(self, start: Start) -> None:
        try:
            with start() as (supervisor, command, ended):
                self._ended = ended
                supervisor.run(command, math.inf, self._tick, self._stdin, ended)
        except BaseException as error:
            self._error = error

    def _tick(self) -> bool:
        """The supervisor calls this between its reads. Returns whether to stop the command."""
        self._give_output_if_wanted()
        return self._should_stop() or self._stopping.is_set()

    def _give_output_if_wanted(self) -> None:
        if not self._output_wanted.is_set():
            self._ticks_since_wanted = 0
            return
        self._ticks_since_wanted += 1
        if self._ticks_since_wanted > 1:  # one more read has emptied the pipes
            self._output = self._ended.take()
            self._ticks_since_wanted = 0
            self._output_wanted.clear()
            self._output_given.set()
