"""A model turn in no protocol's terms, and what a protocol module provides."""

import secrets
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from agenttest.common.values import as_dict, as_list, as_text, brief, json_or_none
from agenttest.wire.framing import Frames

UNFINISHED = "the stream ended before the reply was complete"
HELD_BY_SERVER = ("previous_response_id", "conversation", "previous_interaction_id")
"""Fields of a request that stand for its earlier turns."""


@dataclass(frozen=True)
class Tokens:
    prompt: int
    completion: int
    cache_read: int = 0
    cache_written: int = 0
    """Both are part of `prompt`, and priced differently."""
    reported: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The reply's own usage, model and service tier, for pricing."""

    @property
    def total(self) -> int:
        return self.prompt + self.completion


@dataclass
class Call:
    name: str
    args: Any
    """A mapping, or the raw text where that is not a JSON object."""
    id: str | None = None
    namespace: str | None = field(default=None, compare=False)
    aliases: tuple[str, ...] = field(default=(), compare=False)
    """Its other names, such as the type under which a provider's tool was offered."""
    hosted: bool = field(default=False, compare=False)
    """It is a provider's own tool, which need not be on offer under this name."""
    steps: tuple[dict[str, Any], ...] = field(default=(), compare=False)
    """The arguments of each action, where one call holds several."""


class Message(Struct):
    role: str
    """system, user, assistant or tool."""
    text: str = ""
    calls: list[Call] = msgspec.field(default_factory=list)
    call_id: str | None = None
    """In a tool result, the call that it answers."""
    failed: bool | None = None
    """In a tool result, where the protocol says."""


class ModelRequest(Struct):
    model: str | None
    messages: list[Message]
    tools: dict[str, dict[str, Any]]
    """Name to the JSON Schema of its parameters."""
    stream: bool
    builtins: list[str] = msgspec.field(default_factory=list)
    """The types of the offered tools that the provider defines."""
    silent: list[str] = msgspec.field(default_factory=list)
    """Tools that the provider may run without saying so."""

    @property
    def system(self) -> str:
        return "\n".join(message.text for message in self.messages if message.role == "system")


class ModelReply(Struct):
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = msgspec.field(default_factory=list)
    tokens: Tokens | None = None
    error: str | None = None
    """Why this is not an answer."""
    readable: bool = True
    """False for a reply in no known shape, which may hold calls that nobody saw."""
    unknown: list[str] = msgspec.field(default_factory=list)
    """The types of items, blocks, parts and events that no decoder knows."""
    pending: bool = False
    """The provider is still at work, and the rest has to be fetched."""
    discarded: list[Call] = msgspec.field(default_factory=list)
    """Asked for in a part that is no answer."""


class Link(Struct):
    """Where a tool call or a tool result stands inside a request's body, for tape matching to edit."""

    holder: dict[str, Any]
    id_key: str
    name: str | None = None
    content_key: str | None = None
    """Set for a result only, like the two below."""
    siblings: list[Any] | None = None
    index: int = 0
    """`siblings[index]` is the result's item; neighbours may come in any order."""


class WireProtocol(Protocol):
    name: str

    def serves(self, path: str) -> bool: ...

    def decode_request(self, target: str, body: dict[str, Any]) -> ModelRequest: ...

    def decode_reply(self, frames: Frames) -> ModelReply | None:
        """None if the reply is not in this protocol's shape. Never raises, whatever the frames hold."""

    def encode_reply(self, target: str, body: dict[str, Any], reply: ModelReply) -> tuple[str, bytes]:
        """The content type and the bytes that answer this request."""

    def links(self, body: dict[str, Any]) -> Iterator[Link]:
        """The request's tool calls and results, in order. `body` is a copy, which this may rid of noise.

        Tape matching asks about one message at a time, and gives no other field but those of HELD_BY_SERVER.
        """


def fresh_id(prefix: str) -> str:
    """For a made-up reply. Clients file messages and items by id, so no two may share one."""
    return f"{prefix}_{secrets.token_hex(12)}"


def arguments_of(raw: Any) -> Any:
    if isinstance(raw, str):
        parsed = json_or_none(raw) if raw.strip() else {}
        return parsed if isinstance(parsed, dict) else raw
    return {} if raw is None else raw if isinstance(raw, dict) else brief(raw, 10_000)


def text_of(content: Any) -> str:
    """The text of a string, or of a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(filter(None, (as_text(as_dict(part).get("text", part)) for part in as_list(content))))


def error_in(value: Any) -> str | None:
    frame = as_dict(value)
    error = frame.get("error") or (frame if "error" in (frame.get("type"), frame.get("object")) else None)
    return (as_text(as_dict(error).get("message")) or as_text(error) or brief(error)) if error else None


def unknown_types(values: Iterable[dict[str, Any]], known: Container[str]) -> list[str]:
    return [kind for value in values if (kind := as_text(value.get("type"))) and kind not in known]
