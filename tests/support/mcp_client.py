"""Put in front of a test agent: an MCP client whose ids, tokens and name differ in every run."""

import json
import os
import queue
import subprocess
import threading
import urllib.error
import urllib.request
import uuid
from collections import defaultdict
from contextlib import suppress


class Client:
    def __init__(self, target, modern=False, log=os.devnull):
        """`target` is a command or a URL."""
        self.target, self.modern, self.session = target, modern, {}
        self.replies, self.notes, self.action = defaultdict(queue.Queue), queue.Queue(), "accept"
        if isinstance(target, list):
            env = {name: os.environ[name] for name in ("PATH", "TICKETS_KEY") if name in os.environ} | {"LOG": log}
            self.server = subprocess.Popen(target, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, bufsize=0)
            threading.Thread(target=self.read, args=(self.server.stdout, True), daemon=True).start()
        if modern:
            self.ask("server/discover")
        else:
            self.ask("initialize", protocolVersion="2025-11-25", clientInfo={"name": str(uuid.uuid4())})
            self.send({"method": "notifications/initialized"})
            if isinstance(target, str):
                with suppress(urllib.error.HTTPError):  # a server need not offer this stream
                    self.send(None)

    def send(self, message):
        data = message and json.dumps({"jsonrpc": "2.0", **message}).encode()
        if isinstance(self.target, list):
            self.server.stdin.write(data + b"\n")
            return
        headers = {"accept": "application/json, text/event-stream", **self.session}
        reply = urllib.request.urlopen(urllib.request.Request(self.target, data, headers))
        if session := reply.headers["mcp-session-id"]:
            self.session = {"mcp-session-id": session}
        threading.Thread(
            target=self.read, args=(reply, message and "method" in message and message.get("id")), daemon=True
        ).start()

    def read(self, lines, awaited):
        try:
            for line in lines:
                if (text := line.removeprefix(b"data:").strip()).startswith(b"{"):
                    self.receive(json.loads(text))
        finally:
            for key in list(self.replies) if awaited is True else [awaited]:
                self.replies[key].put({"error": "closed"})

    def receive(self, message):
        if "method" not in message:
            self.replies[message["id"]].put(message)
        elif "id" in message:
            self.send({"id": message["id"], "result": {"action": self.action}})
        elif token := message.get("params", {}).get("progressToken"):
            self.replies[token].put(message)
        else:
            self.notes.put(message["method"])

    def ask(self, method, **params):
        number = str(uuid.uuid4())
        meta, replies, self.progress = {"progressToken": number}, self.replies[number], 0
        meta |= {"io.modelcontextprotocol/protocolVersion": "2026-07-28"} if self.modern else {}
        self.send({"id": number, "method": method, "params": {**params, "_meta": meta}})
        while "method" in (reply := replies.get()):
            self.progress += 1
        return reply.get("result", reply)

    def tools(self):
        return [tool["name"] for tool in self.ask("tools/list")["tools"]]

    def call(self, name, **arguments):
        return self.ask("tools/call", name=name, arguments=arguments)
