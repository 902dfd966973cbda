"""What each way of framing a reply gives back."""

from typing import NamedTuple


class Encoded(NamedTuple):
    content_type: str
    body: bytes
