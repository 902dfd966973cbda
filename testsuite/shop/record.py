"""Records and promotes the support suite's tapes: python testsuite/shop/record.py

One loopback server plays two parts. It is the model, which is a script and no language model. It is also the runner's
HTTPS proxy, and answers as api.shop.test itself, so that name needs no DNS and nothing leaves this machine.
"""

import json
import os
import re
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import trustme
from orders_api import Orders

HOST = "api.shop.test"
AUTHORITY, ORDERS = trustme.CA(), Orders()


def scripted_reply(messages: list[Any]) -> dict[str, Any]:
    """Look the order up, refund what is left of it, and say what happened."""

    def call(name: str, **args: object) -> dict[str, Any]:
        function = {"name": name, "arguments": json.dumps(args)}
        return {
            "content": None,
            "tool_calls": [{"id": f"call_{len(messages)}", "type": "function", "function": function}],
        }

    said = [message["content"] for message in messages if message["role"] == "user"]
    if messages[-1]["role"] == "user":
        return call("get_order", order_id=re.findall(r"A\d+", " ".join(said))[0])
    result = json.loads(messages[-1]["content"])
    if "error" in result:
        return {"content": f"Sorry, that did not work: {result['error']}."}
    if "amount" in result:
        return {"content": f"I have refunded ${result['amount']} for order {result['order']}."}
    if said[-1].startswith("What did"):
        return {"content": f"Order {result['id']} cost ${result['total']}."}
    if left := result["total"] - result["refunded"]:
        return call("refund", order_id=result["id"], amount=left)
    return {"content": f"Order {result['id']} was already refunded in full."}


class Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self) -> None:
        if self.path != f"{HOST}:443":
            self.send_error(403)
            return
        self.send_response(200)
        self.end_headers()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        AUTHORITY.issue_cert(HOST).configure_cert(context)
        with context.wrap_socket(self.connection.dup(), server_side=True) as secured:
            Handler(secured, self.client_address, self.server)

    def answer(self) -> None:
        body: Any = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if self.headers["Host"] == HOST:
            status, reply = ORDERS.handle(self.command, self.path, body)
        else:
            message = {"role": "assistant", **scripted_reply(body["messages"])}
            choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
            status, reply = 200, {"object": "chat.completion", "model": body["model"], "choices": [choice]}
        data = json.dumps(reply).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = answer

    def log_message(self, *_: Any) -> None:
        pass


def main() -> int:
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, AUTHORITY.cert_pem.tempfile() as certificate:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        environment = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        environment |= {"HTTPS_PROXY": address, "SSL_CERT_FILE": certificate, "SHOP_API_KEY": "made-up-shop-key"}
        command = [sys.executable, "-m", "agenttest", "refresh", "--suite", "support", "--endpoint", address]
        command += sys.argv[1:]  # such as --stale
        code = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment).returncode
        server.shutdown()
    print(f"The orders API received: {', '.join(sorted(ORDERS.received))}")
    return code


if __name__ == "__main__":
    sys.exit(main())
