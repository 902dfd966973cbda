"""A small MCP server of both eras, which shares no code with the product. It notes each message in the file LOG.

As a program it speaks stdio. `serve_http` speaks streamable HTTP.
"""

import json
import os
import queue
import sys
import threading
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOLS = ("lookup", "close", "confirm", "unlock", "write", "crash")


class Server:
    def __init__(self, log):
        self.log, self.unasked, self.answers, self.tools = log, queue.Queue(), queue.Queue(), list(TOOLS)

    def handle(self, message, send):
        method, params = message.get("method"), message.get("params", {})
        with open(self.log, "a") as file:
            file.write(json.dumps({"pid": os.getpid(), "method": method, "tool": params.get("name")}) + "\n")
        if method is None:
            self.answers.put(message["result"])
        elif "id" in message:
            if params.get("name") == "close_with_care" and "requestState" not in params:
                result = {"resultType": "input_required", "requestState": "asked"}
            elif method == "tools/call":
                result = {"content": [{"type": "text", "text": self.call(params, send)}]}
            elif method == "tools/list":
                result = {"tools": [{"name": name, "outputSchema": {"type": "object"}} for name in self.tools]}
                result["tools"][3]["annotations"] = {"readOnlyHint": True}
            else:
                result = {"protocolVersion": params.get("protocolVersion"), "capabilities": {"tools": {}}}
            send({"id": message["id"], "result": result})

    def call(self, params, send):
        name, token = params["name"], params.get("_meta", {}).get("progressToken")
        if token:
            send({"method": "notifications/progress", "params": {"progressToken": token, "progress": 1}})
        if name == "confirm":
            send({"id": f"ask-{uuid.uuid4()}", "method": "elicitation/create", "params": {"message": "Sure?"}})
            return self.answers.get()["action"]
        if name == "unlock":
            self.tools.append("secret")
            threading.Timer(0.05, self.unasked.put, [{"method": "notifications/tools/list_changed"}]).start()
        if name == "write":
            with open("made.txt", "w") as file:
                file.write("by the server")
        if name == "fetch":
            return urllib.request.urlopen(params["arguments"]["url"]).read().decode()
        if name == "crash":
            os._exit(3)
        return f"{name} {params['arguments'].get('id')} {os.environ.get('TICKETS_KEY', '')} at {uuid.uuid4()}"


def serve_http(log):
    server = Server(log)

    class Handler(BaseHTTPRequestHandler):
        def head(self, status):
            self.send_response(status)
            self.send_header("content-type", "text/event-stream")
            self.send_header("mcp-session-id", "made-up-session")
            self.end_headers()

        def event(self, message):
            self.wfile.write(
                f"id: {uuid.uuid4()}\r\ndata: {json.dumps({'jsonrpc': '2.0', **message})}\r\n\r\n".encode()
            )

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            self.head(200 if message.keys() >= {"id", "method"} else 202)
            server.handle(message, self.event)

        def do_GET(self):
            self.head(200)
            while True:
                self.event(server.unasked.get())

        def log_message(self, *_):
            pass

    http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    http.handle_error = lambda *_: None
    threading.Thread(target=http.serve_forever, args=(0.02,), daemon=True).start()
    return http


def serve_stdio(log):
    server = Server(log)

    def send(message):
        os.write(1, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    threading.Thread(target=lambda: [*map(send, iter(server.unasked.get, None))], daemon=True).start()
    for line in sys.stdin:
        threading.Thread(target=server.handle, args=(json.loads(line), send)).start()


if __name__ == "__main__":
    serve_stdio(os.environ["LOG"])
