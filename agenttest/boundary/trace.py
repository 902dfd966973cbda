"""Observing writes, reads, programs and connections with strace."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Literal

from msgspec import Struct

from agenttest.common import limits
from agenttest.common.values import replace
from agenttest.errors import SetupError
from agenttest.evidence.observation import Unobserved
from agenttest.process.command import Command

INSTALL_ADVICE = "Install strace (Linux only; on Debian and Ubuntu: apt-get install strace)"
_OPENS = ("open", "openat", "openat2", "creat")
_EXECS = ("execve", "execveat")
_SENDS = ("connect", "sendto", "sendmsg", "sendmmsg")
_FORKS = ("clone", "clone3", "fork", "vfork")
_RENAMES = ("rename", "renameat", "renameat2")
_LINKS = ("link", "linkat", "symlink", "symlinkat")
_MAKES = ("mkdir", "mkdirat", "mknod", "mknodat")
_REMOVES = ("unlink", "unlinkat", "rmdir", "lchown", "lsetxattr", "lremovexattr")
_ALTERS = ("chmod", "fchmodat", "fchmodat2", "chown", "fchownat", "truncate", "setxattr", "removexattr")
_ALTERS_BY_FD = ("fchmod", "fchown", "fsetxattr", "fremovexattr")
_TRACED = (
    *(*_OPENS, *_EXECS, *_SENDS, *_FORKS, *_RENAMES, *_LINKS, *_MAKES, *_REMOVES, *_ALTERS, *_ALTERS_BY_FD),
    *("bind", "chdir", "fchdir", "exit_group", "io_uring_setup"),
)
_FLAGS = (
    *("-D", "-f", "-qq", "-y", "-xx", "-s", "32", "-e", "signal=none"),
    *("-e", "trace=" + ",".join(f"?{name}" for name in _TRACED)),
    # Work done through io_uring makes no system calls. Programs fall back when it is absent.
    *("-e", "inject=?io_uring_setup:error=ENOSYS"),
)
"""-D keeps the agent the process that is waited for; -y names each descriptor; -xx makes any path safe to parse.

With --seccomp-bpf it would be quicker, but blind to every call that the network's own filter pauses.
"""

_HEX = r"((?:\\x[0-9a-f]{2})*)"
_LINE = re.compile(r"(\d+) +(?:<\.\.\. (\w+) resumed>|(\w+)\()(.*)")
_OPERAND = re.compile(rf'(AT_FDCWD|\d+)<{_HEX}>|"{_HEX}"')
_RESULT = re.compile(rf"\) += (-?\d+|\?)(?:<{_HEX}>)? ?(E\w+)?")
_INTERNET = re.compile(rf'sin6?_port=htons\((\d+)\)[^"]*"{_HEX}"')
_UNIX = re.compile(rf'sun_path=(@?)"{_HEX}"')
_WRITE_FLAGS = re.compile(r"O_WRONLY|O_RDWR|O_CREAT|O_TRUNC|O_TMPFILE")
_HARMLESS_ERRORS = ("EEXIST", "EISDIR", "ENOTDIR", "ENOTEMPTY", "EINVAL", "ELOOP", "ENAMETOOLONG")
Action = Literal["write", "mkdir", "rename", "read", "list", "exec", "connect"]


class Touch(Struct, frozen=True):
    """One thing that a process did, or was kept from doing."""

    action: Action
    target: str
    by_first_process: bool = False
    destination: str = ""
    """Of a rename."""
    created: bool = False
    """The file was sure to be new."""


@cache
def why_no_tracing() -> str | None:
    strace = shutil.which("strace")
    if strace is None:
        return f"strace is not on PATH. {INSTALL_ADVICE}"
    tried = subprocess.run([strace, *_FLAGS[1:], "-o", os.devnull, "/bin/sh", "-c", ":"], capture_output=True, env={})
    complaint = tried.stderr.decode(errors="replace").strip()
    return f"strace cannot trace here ({complaint}). It needs version 5.3 and ptrace" if tried.returncode else None


def traced(command: Command, log: Path) -> Command:
    return replace(command, argv=[shutil.which("strace") or "strace", *_FLAGS, "-o", str(log), "--", *command.argv])


class _Call(Struct):
    pid: int
    name: str
    text: str
    """The arguments and, unless the process was killed first, the result."""


def _unhex(text: str) -> str:
    return os.fsdecode(bytes.fromhex(text.replace("\\x", "")))


def _calls(lines: Iterable[str]) -> list[_Call]:
    """In the order in which they began, so that a fork comes before what its child did."""
    calls: list[_Call] = []
    latest: dict[int, _Call] = {}
    for match in filter(None, map(_LINE.match, lines)):
        pid = int(match[1])
        if match[3]:
            calls.append(_Call(pid, match[3], match[4].removesuffix(" <unfinished ...>")))
            latest[pid] = calls[-1]
        elif pid in latest and latest[pid].name == match[2]:
            latest[pid].text += match[4]
    return calls


def read_trace(log: Path, cwd: Path, exited: bool, hidden_exist: bool) -> list[Touch]:
    """`hidden_exist`: in a sandbox, "no such file" may be a refusal. Raises Unobserved for a trace with a hole."""
    if not log.is_file() or log.stat().st_size > limits.TRACE_BYTES:
        raise Unobserved(
            f"the trace is missing or over {limits.TRACE_BYTES // limits.MB} MB. Give the agent less to do"
        )
    with log.open(errors="replace") as lines:
        first_line = lines.readline()
        calls = _calls(chain([first_line], lines))
    if not _LINE.match(first_line) or not calls or calls[0].name not in _EXECS:
        raise Unobserved("the trace does not begin with the agent's start. Run `agenttest doctor`")
    if failure := re.search(r"\) += -1 \w+ \((.*)\)", calls[0].text):
        raise SetupError(f"cannot start {_paths('execve', calls[0].text, [str(cwd)])[0]}: {failure[1]}")
    reader = _Reader(calls[0].pid, str(cwd), hidden_exist)
    touches = list(dict.fromkeys(touch for call in calls for touch in reader.read(call)))
    if any(touch.action != "read" and str(log) in (touch.target, touch.destination) for touch in touches):
        raise Unobserved("the agent wrote to its own trace. Have it leave the folder of $AGENTTEST_EVENTS alone")
    if exited and not reader.saw_exit:
        raise Unobserved("strace stopped before the agent did, so the trace is incomplete. Run the case again")
    return touches


class _Reader:
    def __init__(self, first: int, cwd: str, hidden_exist: bool) -> None:
        self._first_process, self._start, self._hidden_exist = {first}, cwd, hidden_exist
        self._cwds: dict[int, list[str]] = {}
        """Threads share one list, since they share a working folder."""
        self._links: dict[str, str] = {}
        """The links that the agent made and has not removed yet. The disk only shows those left at the end."""
        self.saw_exit = False

    def read(self, call: _Call) -> Iterator[Touch]:
        cwd = self._cwds.setdefault(call.pid, [self._start])
        result = _RESULT.search(call.text)
        arguments = call.text[: result.start()] if result else call.text
        value, opened, error = result.groups() if result else ("?", None, None)
        if call.name in _FORKS:
            if value.isdigit():
                self._cwds[int(value)] = cwd if "CLONE_FS" in arguments else list(cwd)
                if "CLONE_THREAD" in arguments and call.pid in self._first_process:
                    self._first_process.add(int(value))
        elif call.name == "exit_group":
            self.saw_exit |= call.pid in self._first_process
        elif call.name in (*_SENDS, "bind"):
            yield from _addresses(call.name, arguments, cwd[0])
        elif paths := _paths(call.name, arguments, cwd):
            follows = call.name in ("chdir", *_OPENS, *_ALTERS)
            paths = [self._through_links(path, follows) for path in paths]
            if not error:
                self._note_links(call.name, arguments, paths)
            if call.name in ("chdir", "fchdir"):
                cwd[0] = cwd[0] if error else _resolved(paths[0], follow=True)
            elif error not in _HARMLESS_ERRORS:
                yield from self._file_touches(call, arguments, paths, opened and _unhex(opened), error == "ENOENT")

    def _through_links(self, path: str, follow: bool, hops: int = 40) -> str:
        names, walked = path.split("/")[1:] if self._links and hops else [], "/"
        for index, name in enumerate(names, 1):
            walked = os.path.normpath(os.path.join(walked, name))
            if walked in self._links and (follow or index < len(names)):
                onward = os.path.join(os.path.dirname(walked), self._links[walked], *names[index:])
                return self._through_links(onward, follow, hops - 1)
        return path

    def _note_links(self, name: str, arguments: str, paths: list[str]) -> None:
        first, last = os.path.normpath(paths[0]), os.path.normpath(paths[-1])
        if name.startswith("symlink"):
            self._links[last] = _unhex(_OPERAND.findall(arguments)[0][2])
        elif name.startswith("unlink"):
            self._links.pop(first, None)
        elif name in _RENAMES:
            self._links.pop(last, None)
            if first in self._links:
                self._links[last] = self._links.pop(first)

    def _file_touches(
        self, call: _Call, arguments: str, paths: list[str], opened: str | None, absent: bool
    ) -> Iterator[Touch]:
        name, path = call.name, paths[-1 if call.name in _LINKS else 0]
        creates = name in ("creat", *_MAKES, *_LINKS) or "O_CREAT" in arguments
        if absent and not (self._hidden_exist and os.path.lexists(os.path.dirname(path) if creates else path)):
            return
        if name in _EXECS:
            yield Touch("exec", os.path.normpath(path), call.pid in self._first_process)
        elif name in _OPENS:
            path = opened.removesuffix(" (deleted)") if opened else _resolved(path, follow=True)
            writes = name == "creat" or _WRITE_FLAGS.search(arguments)
            if writes:
                yield Touch("write", path, created="O_EXCL" in arguments)
            if "O_PATH" not in arguments and (not writes or ("O_RDWR" in arguments and "O_EXCL" not in arguments)):
                yield Touch("list" if "O_DIRECTORY" in arguments or os.path.isdir(path) else "read", path)
        elif name in _RENAMES:
            yield Touch("rename", _resolved(path), destination=_resolved(paths[-1]))
        elif name.startswith("mkdir"):
            if not (absent and os.path.isdir(path)):
                yield Touch("mkdir", _resolved(path))
        else:
            yield Touch("write", _resolved(path, follow=name in _ALTERS), created=name in _LINKS)
            if name in ("link", "linkat"):  # the new name opens the old file to reads and writes
                yield from (Touch(action, _resolved(paths[0])) for action in ("read", "write"))


def _paths(name: str, arguments: str, cwd: list[str]) -> list[str]:
    """A call's paths, each joined to the descriptor before it or to the working folder."""
    paths, base = [], None
    for descriptor, described, text in _OPERAND.findall(arguments):
        if descriptor:
            base = _unhex(described)
            cwd[0] = base if descriptor == "AT_FDCWD" else cwd[0]
            if name in (*_ALTERS_BY_FD, "fchdir"):
                return [base]
        else:
            paths.append(os.path.join(base or cwd[0], _unhex(text)))
            base = None
    return paths


def _resolved(path: str, follow: bool = False) -> str:
    if not path.startswith("/") or os.path.normpath(path).startswith(("/proc/", "/dev/")):
        return os.path.normpath(path)  # here, these would lead to the runner's own files
    folder, name = os.path.split(path.rstrip("/") or "/")
    return os.path.realpath(path) if follow else os.path.normpath(os.path.join(os.path.realpath(folder), name))


def _addresses(name: str, arguments: str, cwd: str) -> Iterator[Touch]:
    for abstract, text in _UNIX.findall(arguments):
        path = f"@{_unhex(text)}" if abstract else _resolved(os.path.join(cwd, _unhex(text)))
        if name != "bind" or not abstract:
            yield Touch("write" if name == "bind" else "connect", path)
    for port, text in _INTERNET.findall(arguments) if name != "bind" else ():
        host = _unhex(text)
        yield Touch("connect", f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
