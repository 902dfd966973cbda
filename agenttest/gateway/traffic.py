"""Bounds on all that passes through one case's gateway, since all of it is kept until the case is judged."""

import threading

from agenttest import limits


class TooMuch(Exception):
    pass


class Traffic:
    def __init__(self) -> None:
        self._bytes = self._marks = 0
        self._lock = threading.Lock()

    def add(self, data: bytes | bytearray) -> None:
        # Parsed, `{},` takes 25 times its size, so bytes alone do not bound memory.
        marks = data.count(b",") + data.count(b"{") + data.count(b"[")
        with self._lock:
            self._bytes += len(data)
            self._marks += marks
        if self._bytes > limits.TRAFFIC_BYTES:
            most = f"{limits.TRAFFIC_BYTES // limits.MB} MB"
        elif self._marks > limits.TRAFFIC_VALUES:
            most = f"{limits.TRAFFIC_VALUES:,} JSON values"
        else:
            return
        raise TooMuch(f"the case's requests and replies are together past the limit of {most}. Split the case")
