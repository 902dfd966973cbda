"""A scripted model on loopback, to record from. It plays fixed turns; no real model is involved."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agenttest.gateway.backend import Halt, error_response
from agenttest.gateway.script import ScriptBackend
from agenttest.wire.exchange import Request


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, agent, model, workspace_note):
        """`workspace_note` is a file in which the case's setup command leaves the workspace's path."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._agent, self._model, self._workspace_note = agent, model, workspace_note
        self.play([])
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def play(self, turns):
        self.bodies = []
        self._values = {"model": self._model}
        self._backend = ScriptBackend([*self._agent.side_replies, *turns], self._values)

    @property
    def heard(self):
        return "".join(self.bodies)

    def answer(self, request):
        self.bodies.append(request.body.decode(errors="replace"))
        self._values["workspace"] = self._workspace_note.read_text().strip()
        for session in re.findall(rb'session_id\\":(\d+)', request.body)[-1:]:  # a command of Codex's that still runs
            self._values["session"] = session.decode()
        try:
            return self._backend.respond(request, request.is_main(self._agent.rules.side_calls))
        except Halt:
            return error_response(400, "the scripted model has no turn for this request")

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        response = self.server.answer(Request(self.command, self.path, body))
        content = response.body if isinstance(response.body, bytes) else b"".join(response.body)
        self.send_response(response.status)
        for name, value in (*response.headers, ("content-length", str(len(content)))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass
