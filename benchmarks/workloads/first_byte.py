"""An agent that sends each streaming request both directly and through its gateway, and prints the times."""

import json
import os
import sys
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

HEADERS = {"content-type": "application/json", "authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}


class Route:
    """One kept connection, as an SDK has."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._connection, self._path = HTTPConnection(parts.netloc), f"{parts.path}/chat/completions"
        self.times: list[float] = []

    def call(self, body: bytes, expected: str) -> None:
        began = time.perf_counter()
        self._connection.request("POST", self._path, body, HEADERS)
        response = self._connection.getresponse()
        first = response.read(1)
        self.times.append(round((time.perf_counter() - began) * 1000, 3))
        reply = (first + response.read()).decode()
        if expected not in reply or "[DONE]" not in reply:
            sys.exit(f"Wrong reply: {reply}")


def main(direct: str, calls: int, kilobytes: int) -> None:
    routes = {"Direct": Route(direct), "Gateway": Route(os.environ["OPENAI_BASE_URL"])}
    history = [
        {"role": "assistant" if index % 2 else "user", "content": f"{index:04} " + "some earlier text " * 53 + "." * 8}
        for index in range(kilobytes)
    ]
    for call in range(calls):
        messages = [*history, {"role": "user", "content": f"call {call}"}]
        body = json.dumps({"model": "mock", "stream": True, "messages": messages}).encode()
        for route in routes.values():
            route.call(body, f"re: call {call}")
            time.sleep(0.005)  # or work left over from one route's reply would slow the other
    print(json.dumps({name: route.times for name, route in routes.items()}))


main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
