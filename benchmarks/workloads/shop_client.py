"""An agent that calls an HTTPS API through $HTTPS_PROXY, checks each reply, and prints the mean ms of a call."""

import json
import os
import ssl
import sys
import time
from http.client import HTTPSConnection
from itertools import count
from urllib.parse import urlsplit

SHOP, CALLS = urlsplit(sys.argv[1]).netloc, int(sys.argv[2])
TLS = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
ORDERS = count()


def connect() -> HTTPSConnection:
    connection = HTTPSConnection(urlsplit(os.environ["HTTPS_PROXY"]).netloc, context=TLS)
    connection.set_tunnel(SHOP)
    connection.connect()
    connection.auto_open = 0  # so that a connection that was not kept is an error
    return connection


def call(connection: HTTPSConnection) -> None:
    """Reads and writes take turns, and no two are the same."""
    order = next(ORDERS)
    refund = ("POST", "/refunds", json.dumps({"order": order, "amount": 20, "reason": "It came broken."}))
    method, path, body = refund if order % 2 else ("GET", f"/orders/{order}?expand=items", "")
    connection.request(method, path, body.encode() or None, {"content-type": "application/json"})
    response = connection.getresponse()
    reply = json.load(response)
    if (response.status, reply.get("asked"), len(reply.get("items", ()))) != (200, f"{method} {path} {body}", 15):
        sys.exit(f"Wrong reply to {method} {path}: {reply}")


def main() -> None:
    kept = connect()  # the proxy makes the host's certificate now, which counts only in the whole run
    began = time.perf_counter()
    for _ in range(CALLS):
        call(kept)
    between = time.perf_counter()
    for _ in range(CALLS):
        call(new := connect())
        new.close()
    ended = time.perf_counter()
    print(json.dumps({"kept": (between - began) * 1000 / CALLS, "new": (ended - between) * 1000 / CALLS}))


main()
