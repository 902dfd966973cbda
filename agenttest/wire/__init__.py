"""One module a protocol: bytes to a neutral model turn, and back. No I/O."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from agenttest.common.values import as_dict
from agenttest.wire.anthropic import AnthropicMessages
from agenttest.wire.bedrock import BedrockConverse, BedrockInvoke
from agenttest.wire.framing import frames_of
from agenttest.wire.gemini import Gemini
from agenttest.wire.gemini_interactions import GeminiInteractions
from agenttest.wire.ollama import OllamaChat, OllamaGenerate
from agenttest.wire.openai_chat import OpenAIChat
from agenttest.wire.openai_responses import OpenAIResponses
from agenttest.wire.turn import UNFINISHED, ModelReply, WireProtocol, error_in

PROTOCOLS: tuple[WireProtocol, ...] = (
    OpenAIChat(),
    OpenAIResponses(),
    AnthropicMessages(),
    Gemini(),
    GeminiInteractions(),
    OllamaChat(),
    OllamaGenerate(),
    BedrockConverse(),
    BedrockInvoke(),
)
_NOT_GENERATION = re.compile(
    r"embed|count[_-]?tokens|input_tokens|tokenize|moderations|rerank|/audio/|/images/|/api/(show|pull|create)$", re.I
)
_GENERATION = re.compile(r"model|generat|complet|predict|invoke|infer|chat|converse|/ai/run/|/responses", re.I)
_MODEL_OPTIONS = re.compile(r"model|temperature|max_?(\w+_)?tokens|parameters$|n_predict", re.I)


@lru_cache(maxsize=16)  # a dozen questions are asked of each request
def path_of(target: str) -> str:
    return re.sub("/+", "/", unquote(target.partition("?")[0])).rstrip("/")


@lru_cache(maxsize=16)
def protocol_for(method: str, target: str) -> WireProtocol | None:
    path = path_of(target)
    return next((protocol for protocol in PROTOCOLS if method == "POST" and protocol.serves(path)), None)


def looks_like_generation(method: str, target: str, body: Any) -> bool:
    """Whether a request in no known protocol may have had a model choose tools."""
    keys, path = as_dict(body).keys(), path_of(target)
    asks = not keys.isdisjoint(("messages", "contents", "tools"))
    if not keys.isdisjoint(("input", "inputs", "prompt")):  # any service may take one of these
        asks = asks or bool(_GENERATION.search(path)) or any(map(_MODEL_OPTIONS.match, keys))
    return method == "POST" and asks and not _NOT_GENERATION.search(path)


def decode_reply(protocol: WireProtocol | None, status: int, body: bytes, cut: bool = False) -> ModelReply:
    frames = frames_of(body)
    reply = (protocol.decode_reply(frames) if protocol else None) or ModelReply(readable=False)
    if frames.unread:
        reply.unknown.append("(JSON that is not valid, or too deep)")
    error = next(filter(None, map(error_in, frames.values)), None)
    if not 200 <= status < 300:
        reply.error = f"HTTP {status}: {error or body[:300].decode(errors='replace').strip()}"
    elif error:
        reply.error = error
    elif cut:
        reply.error = "the reply was cut short"
    elif not body.strip():
        reply.error = "the reply was empty"
    elif frames.malformed and protocol:
        reply.error = "the reply was not valid JSON"
    elif protocol and not frames.values:
        reply.error = UNFINISHED
    return reply
