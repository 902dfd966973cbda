"""What one case does with the system calls that the guard pauses."""

import errno
import struct

from agenttest.errors import Failure
from agenttest.network.caller import Caller
from agenttest.network.project_writes import WRITING_CALLS, ProjectWrites
from agenttest.network.seccomp import FOREIGN
from agenttest.network.shells import restart_calls_after_sigchld
from agenttest.network.socket_calls import SocketCalls

_HARMLESS_CALLS = ("bind", "listen", "getsockname", "recvfrom", "rt_sigaction")
"""They reach nobody."""
_REMEDY = "Run it without that, or give the agent `network: open`"


class CaseWatcher:
    def __init__(self, socket_calls: SocketCalls, project_writes: ProjectWrites | None) -> None:
        self._socket_calls = socket_calls
        self._project_writes = project_writes
        self.failure: Failure | None = None
        """Set where a call was refused because it could not be judged."""

    def __call__(self, caller: Caller) -> int:
        if caller.call == FOREIGN:
            return self._refuse(caller, "is a 32-bit program")
        sends = caller.call not in WRITING_CALLS and caller.call not in _HARMLESS_CALLS
        try:
            return self._decide(caller)
        except PermissionError:
            if sends:
                return self._refuse(caller, "hides its memory, or runs as another user")
            if caller.call in WRITING_CALLS and self._project_writes:
                self._project_writes.unseen = caller.program()
            return 0
        except (OSError, ValueError, struct.error):  # a bad argument, or a caller that has gone
            if sends:
                return errno.EINVAL
            return 0
        except Exception as error:  # the agent would wait for ever
            self.failure = self.failure or Failure.of_crash("the watch on the network", error)
            return errno.ENETUNREACH

    def _decide(self, caller: Caller) -> int:
        if caller.call == "rt_sigaction":
            restart_calls_after_sigchld(caller)
        elif caller.call not in WRITING_CALLS:
            return self._socket_calls.decide(caller)
        elif self._project_writes:
            self._project_writes.note(caller)
        return 0

    def _refuse(self, caller: Caller, why: str) -> int:
        message = f"{caller.program()} {why}, so its connections cannot be seen, and were refused. {_REMEDY}"
        self.failure = self.failure or Failure("infra", message)
        return errno.EACCES
