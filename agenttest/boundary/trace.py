"""Observing writes, reads, programs and connections with strace."""

import os
import shutil
import subprocess
from functools import cache
from itertools import chain
from pathlib import Path

from agenttest.boundary import syscalls
from agenttest.boundary.syscalls import Syscall
from agenttest.boundary.touches import Touch, TouchReader, WorkingFolder, paths_in
from agenttest.common import limits
from agenttest.common.values import replace
from agenttest.errors import SetupError
from agenttest.evidence.observation import Unobserved
from agenttest.process.command import Command

INSTALL_ADVICE = "Install strace (Linux only; on Debian and Ubuntu: apt-get install strace)"
_FLAGS = (
    *("-f", "-qq", "-y", "-xx", "-s", "32", "-e", "signal=none"),
    *("-e", "trace=" + ",".join(f"?{name}" for name in syscalls.TRACED)),
    # Work done through io_uring makes no system calls. Programs fall back when it is absent.
    *("-e", "inject=?io_uring_setup:error=ENOSYS"),
)
"""-y names each descriptor; -xx makes any path safe to parse.

With --seccomp-bpf it would be quicker, but blind to every call that the network's own filter pauses.
"""


@cache
def why_no_tracing() -> str | None:
    strace = shutil.which("strace")
    if strace is None:
        return f"strace is not on PATH. {INSTALL_ADVICE}"
    tried = subprocess.run([strace, *_FLAGS, "-o", os.devnull, "/bin/sh", "-c", ":"], capture_output=True, env={})
    if tried.returncode == 0:
        return None
    complaint = tried.stderr.decode(errors="replace").strip()
    return f"strace cannot trace here ({complaint}). It needs version 5.3 and ptrace"


def traced(command: Command, log: Path) -> Command:
    strace = shutil.which("strace") or "strace"
    # With -D, the agent stays the process that is waited for.
    return replace(command, argv=[strace, "-D", *_FLAGS, "-o", str(log), "--", *command.argv])


def read_trace(log: Path, cwd: Path, exited: bool, hidden_exist: bool) -> list[Touch]:
    """What the traced processes touched, each once. Raises Unobserved for a trace with a hole.

    `hidden_exist` is for a sandbox, in which "no such file" may be a refusal.
    """
    calls = _read_calls(log)
    start = calls[0]
    if failure := start.failure():
        program = paths_in("execve", start.text, WorkingFolder(str(cwd)))[0]
        raise SetupError(f"cannot start {program}: {failure}")
    reader = TouchReader(start.pid, str(cwd), hidden_exist)
    touches = list(dict.fromkeys(chain.from_iterable(map(reader.read, calls))))
    if any(_alters(touch, str(log)) for touch in touches):
        raise Unobserved("the agent wrote to its own trace. Have it leave the folder of $AGENTTEST_EVENTS alone")
    if exited and not reader.saw_exit:
        raise Unobserved("strace stopped before the agent did, so the trace is incomplete. Run the case again")
    return touches


def _read_calls(log: Path) -> list[Syscall]:
    """The calls of a log, of which the first is the agent's start."""
    if not log.is_file() or log.stat().st_size > limits.TRACE_BYTES:
        raise Unobserved(
            f"the trace is missing or over {limits.TRACE_BYTES // limits.MB} MB. Give the agent less to do"
        )
    with log.open(errors="replace") as lines:
        first_line = lines.readline()
        calls = syscalls.parse(chain([first_line], lines))
    if not syscalls.is_call(first_line) or not calls or calls[0].name not in syscalls.EXECS:
        raise Unobserved("the trace does not begin with the agent's start. Run `agenttest doctor`")
    return calls


def _alters(touch: Touch, path: str) -> bool:
    return touch.action != "read" and path in (touch.target, touch.destination)
