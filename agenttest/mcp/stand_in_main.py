"""The program that an agent starts in a stdio MCP server's place. It sends each message to the gateway.

Where the gateway says so, it starts the real server as its child. So that server is traced, confined and killed
with the agent. This file is copied for each case, with its settings at the end, and needs the standard library alone.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:  # most uses only pass through, and should not pay for these
    from http.client import HTTPConnection, HTTPResponse
    from subprocess import Popen
    from typing import Any, NoReturn

FORWARD = "agenttest-forward"
WROTE, ENDED, PASSED = "/wrote", "/ended", "/passed"
"""Where it says what the server wrote, that it ended, and that a command much like the server's passed through."""


class Line:
    """One connection to the service's port on the gateway."""

    def __init__(self, port: int, session: str) -> None:
        from http.client import HTTPConnection

        self.connection: HTTPConnection = HTTPConnection("127.0.0.1", port)
        self._headers = {"mcp-session-id": session, "accept": "application/json, text/event-stream"}

    def send(self, path: str, body: bytes | None) -> HTTPResponse:
        self.connection.request("GET" if body is None else "POST", path, body, self._headers)
        return self.connection.getresponse()


def _parsed(line: bytes) -> dict[str, Any]:
    """Empty unless it is a message."""
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) and "jsonrpc" in value else {}


class Session:
    def __init__(self, port: int, argv: list[str], env: dict[str, str], longest: int) -> None:
        self._port, self._argv, self._env, self._longest = port, argv, env, longest
        self._id = os.urandom(8).hex()
        self._server: Popen[bytes] | None = None
        self._writing = threading.Lock()
        self._awaited: list[threading.Thread] = []

    def run(self) -> NoReturn:
        signal.signal(signal.SIGTERM, lambda *_: self._exit(143))
        listening = False
        try:
            while data := sys.stdin.buffer.readline(self._longest + 1):
                if data.strip():
                    method = _parsed(data).get("method")
                    if not listening and method not in ("initialize", "server/discover"):
                        listening = True
                        self._send(None, awaited=False)
                    self._send(data, awaited=method != "subscriptions/listen")
        except OSError:  # the gateway has ended the case
            self._exit(1)
        if self._server and self._server.stdin:
            self._server.stdin.close()
            threading.Event().wait()  # `_follow` exits with it
        self._finish(0)

    def _send(self, data: bytes | None, awaited: bool) -> None:
        """Waits for the reply's head, which keeps the messages in order."""
        line = Line(self._port, self._id)
        response = line.send("/", data)
        thread = threading.Thread(target=self._pass_on, args=(line, response, awaited), daemon=True)
        thread.start()
        self._awaited += [thread] if awaited else []
        if data and response.getheader(FORWARD):
            server = self._server or self._start()
            assert server.stdin
            try:
                server.stdin.write(data)
                server.stdin.flush()
            except BrokenPipeError:
                threading.Event().wait()

    def _pass_on(self, line: Line, response: HTTPResponse, awaited: bool) -> None:
        from http.client import HTTPException

        pending = bytearray()
        try:
            while block := response.read1(1 << 16):  # readline would take a stream that broke for one that ended
                pending += block
                if b"\n" in block:
                    *whole, pending = pending.split(b"\n")
                    for data in whole:
                        if data.startswith(b"data:"):
                            self._write(bytes(data[5:]))
            if _parsed(bytes(pending)):
                self._write(bytes(pending))
            elif awaited and response.status >= 400:
                self._exit(1)
        except (OSError, HTTPException):
            if not (self._server and self._server.poll() is not None):  # else its other replies are still coming
                self._exit(1)
        line.connection.close()

    def _write(self, data: bytes) -> None:
        with self._writing:
            sys.stdout.buffer.write(data.strip() + b"\n")
            sys.stdout.buffer.flush()

    def _start(self) -> Popen[bytes]:
        from subprocess import PIPE, Popen

        try:
            self._server = Popen(self._argv, env=self._env, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        except OSError as error:
            Line(self._port, self._id).send(ENDED, json.dumps({"how": error.strerror}).encode())
            self._exit(127)
        threading.Thread(target=self._follow, args=(self._server,), daemon=True).start()
        return self._server

    def _follow(self, server: Popen[bytes]) -> None:
        said, line = bytearray(), Line(self._port, self._id)

        def copy_stderr() -> None:
            assert server.stderr
            while block := os.read(server.stderr.fileno(), 1 << 16):
                said[:] = (said + block)[-(1 << 16) :]
                os.write(2, block)

        copier = threading.Thread(target=copy_stderr, daemon=True)
        copier.start()
        assert server.stdout
        try:
            while data := server.stdout.readline(self._longest + 1):
                if len(data) > self._longest or _parsed(data):
                    line.send(WROTE, data).read()
                else:
                    self._write(data)
            code = server.wait()
            copier.join(0.5)
            how = f"it exited with code {code} before it answered"
            line.send(ENDED, json.dumps({"how": how, "stderr": said.decode(errors="replace")}).encode()).read()
        except OSError:
            self._exit(1)
        self._finish(code if code >= 0 else 128 - code)

    def _finish(self, code: int) -> NoReturn:
        for thread in self._awaited:
            thread.join()
        self._exit(code)

    def _exit(self, code: int) -> NoReturn:
        if self._server:
            self._server.terminate()
        os._exit(code)


def _plain(arguments: list[str]) -> list[str]:
    """A file is the same however it is named, and npx's leave to install changes nothing."""
    return [
        os.path.realpath(word) if os.path.exists(word) else word for word in arguments if word not in ("-y", "--yes")
    ]


def _become(program: str, arguments: list[str], search_path: list[str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    for path in (os.path.join(folder, program) for folder in search_path):
        if os.path.isfile(path) and os.access(path, os.X_OK):
            os.execv(path, [path, *arguments])
    print(f"{program}: command not found", file=sys.stderr)
    sys.exit(127)


def main(settings: dict[str, Any]) -> NoReturn:
    """`program` is set where it is found on PATH, and must tell its servers from other uses of that program."""
    arguments, program, folder = sys.argv[1:], settings["program"], os.path.realpath(settings["folder"])
    search_path = [entry for entry in os.get_exec_path() if os.path.realpath(entry) != folder]
    given = _plain(arguments)
    server = next((server for server in settings["servers"] if _plain(server["argv"][1:]) == given), None)
    if server is None and program:
        for other in settings["servers"]:
            names = [os.path.basename(word) for word in other["argv"][1:] if not word.startswith("-")]
            if not names or any(os.path.basename(word).split("@")[0] == names[-1].split("@")[0] for word in arguments):
                Line(other["port"], "").send(PASSED, json.dumps([program, *arguments]).encode()).read()
        _become(program, arguments, search_path)
    argv = server["argv"] if server else [*settings["servers"][0]["argv"], *arguments]
    server = server or settings["servers"][0]
    env = {name: value for name, value in os.environ.items() if server["unset"].get(name) != value}
    env |= {**server["set"], "PATH": os.pathsep.join(search_path)}
    Session(server["port"], [argv[0], *arguments] if program else argv, env, settings["longest"]).run()
