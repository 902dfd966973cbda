"""Requests that leave something with the provider: a batch, a cache or a compacted history."""

import re
from typing import Any

from agenttest.common.values import as_dict, as_list, as_text, dicts_in
from agenttest.wire import PROTOCOLS, decode_reply, protocol_for
from agenttest.wire.anthropic import AnthropicMessages
from agenttest.wire.framing import as_json, frames_of
from agenttest.wire.gemini import Gemini
from agenttest.wire.openai_responses import OpenAIResponses
from agenttest.wire.turn import ModelReply, ModelRequest
from agenttest.wire.usage import tokens_in

CONTEXT = re.compile(r"/(responses/compact|cachedContents)$")
"""Paid for by the token, but the model takes no turn."""
HISTORY = re.compile(r"/conversations(/[^/]+/items(/[^/]+)?)?$|/responses/[^/]+/input_items$")
"""Their replies repeat calls that were made before."""


def is_batch(path: str, body: dict[str, Any]) -> bool:
    if path.endswith("/batches") and "input_file_id" in body:
        return protocol_for("POST", as_text(body.get("endpoint"))) is not None
    return path.endswith(("/messages/batches", ":batchGenerateContent"))


def decode_stored_request(path: str, body: dict[str, Any]) -> ModelRequest | None:
    if path.endswith("/responses/compact"):
        return OpenAIResponses().decode_request(path, body)
    if path.endswith("/cachedContents"):
        request = Gemini().decode_request(path, body)
        request.model = as_text(body.get("model")) or None
        return request
    if path.endswith("/messages/batches"):
        bodies = (as_dict(entry.get("params")) for entry in dicts_in(body.get("requests")))
        return as_one([AnthropicMessages().decode_request(path, each) for each in bodies])
    return None


def uploaded_requests(upload: bytes) -> ModelRequest:
    """The lines of an OpenAI batch's input file."""
    lines = [(as_text(line.get("url")), as_dict(line.get("body"))) for line in dicts_in(frames_of(upload).values)]
    return as_one([spoken.decode_request(url, body) for url, body in lines if (spoken := protocol_for("POST", url))])


def as_one(requests: list[ModelRequest]) -> ModelRequest:
    whole = ModelRequest(requests[0].model if requests else None, [], {}, stream=False)
    for request in requests:
        whole.messages += request.messages
        whole.tools |= request.tools
        whole.builtins += request.builtins
        whole.silent += request.silent
    return whole


def batch_results(body: bytes) -> list[dict[str, Any]]:
    """The entries in a file of results, or in a finished Gemini batch."""
    values = dicts_in(frames_of(body).values)
    for value in values:
        inlined = as_dict(value.get("response") or as_dict(value.get("metadata")).get("output"))
        if entries := as_list(as_dict(inlined.get("inlinedResponses")).get("inlinedResponses")):
            return dicts_in(entries)
    return [value for value in values if "custom_id" in value or "key" in value]


def batch_reply(entries: list[dict[str, Any]]) -> ModelReply:
    whole, usages, counted = ModelReply(), [], True
    for entry in entries:
        result, response = as_dict(entry.get("result")), as_dict(entry.get("response"))
        body = result.get("message") or response.get("body", response)
        if not body or as_dict(body).get("error"):
            continue  # this request was refused, or expired
        replies = (decode_reply(protocol, 200, as_json(body)[1]) for protocol in PROTOCOLS)
        reply = next((each for each in replies if each.readable), ModelReply(readable=False))
        whole.readable &= reply.readable
        whole.unknown += reply.unknown
        whole.text = "\n".join(filter(None, (whole.text, reply.text)))
        (whole.discarded if reply.error else whole.calls).extend(reply.calls)
        if reply.tokens:
            said = reply.tokens.reported
            usages.append({"model": said.get("model") or said.get("modelVersion"), **said["usage"]})
        counted &= reply.tokens is not None
    whole.tokens = tokens_in([{"usage": {"iterations": usages}}]) if counted else None
    return whole
