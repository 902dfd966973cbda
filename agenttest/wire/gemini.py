"""Gemini's generateContent and streamGenerateContent. The API takes every key in camelCase or in snake_case."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote

from agenttest.common.values import as_dict, as_list, as_text, dicts_in, once_if_shared, replace
from agenttest.wire.framing import Frames, as_json, as_sse
from agenttest.wire.turn import (
    UNFINISHED,
    Call,
    Link,
    Message,
    ModelReply,
    ModelRequest,
    arguments_of,
    error_in,
    fresh_id,
    text_of,
)
from agenttest.wire.usage import tokens_in

_PATH = re.compile(r"/(?:models|tunedModels|endpoints)/(.+):(generateContent|streamGenerateContent)/*$")
_ANSWERED = ("STOP", "MAX_TOKENS", "CONTINUATION")
_ROLES = {"": "user", "model": "assistant", "developer": "system"}
_SOURCES = {"web": "google_search", "image": "google_search", "maps": "google_maps", "retrieved_context": "file_search"}
_CONTENT = {"text", "inline_data", "file_data", "function_call", "function_response", "tool_call", "tool_response"}
_CONTENT |= {"executable_code", "code_execution_result"}
_ABOUT_CONTENT = re.compile(
    r"thought|thought_signature|media_resolution|media_processing|audio_transcription|.*_metadata"
)
_PATH_STEP = re.compile(r"""\[(\d{1,4})\]|\[['"](.*?)['"]\]|\.([^.\[]+)""")


def _snake(key: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower()


def _get(holder: Any, key: str) -> Any:
    fields = as_dict(holder)
    return fields[key] if key in fields else fields.get(_snake(key))


def _each(value: Any) -> list[dict[str, Any]]:
    """The API takes one object in place of a list of one."""
    return [value] if isinstance(value, dict) else dicts_in(value)


def _parts(content: Any) -> list[dict[str, Any]]:
    return [{"text": content}] if isinstance(content, str) else _each(_get(content, "parts"))


@once_if_shared
def _messages_of(content: dict[str, Any]) -> list[Message]:
    role, parts = as_text(content.get("role")), _parts(content)
    if role == "model":
        return [Message("assistant", _text_in(parts, thought=False), list(_calls_in(parts)))]
    results = [_result_of(result) for part in parts for result in _each(_get(part, "functionResponse"))]
    said = Message(_ROLES.get(role, role), text_of(parts))
    return [*results, said] if said.text or not results else results


class Gemini:
    name = "gemini"

    def serves(self, path: str) -> bool:
        return _PATH.search(path) is not None

    def decode_request(self, target: str, body: dict[str, Any]) -> ModelRequest:
        system = text_of(_parts(_get(body, "systemInstruction")))
        messages = [Message("system", system)] if system else []
        for content in _each(body.get("contents")):
            said = _messages_of(content)
            if content.get("role") == "model" and messages and (last := messages[-1]).role == "assistant":
                # Clients keep each chunk of a stream as a content of its own.
                messages[-1] = Message("assistant", last.text + said[0].text, last.calls + said[0].calls)
            else:
                messages += said
        match = _PATH.search(unquote(target.partition("?")[0]))
        model, method = match.groups() if match else (None, None)
        kinds = [_snake(key) for tool in _each(body.get("tools")) for key, value in tool.items() if value is not None]
        builtins = [kind for kind in kinds if kind != "function_declarations"]
        return ModelRequest(model, messages, dict(_tools(body)), method == "streamGenerateContent", builtins)

    def links(self, body: dict[str, Any]) -> Iterator[Link]:
        contents = as_list(body.get("contents"))
        for place, content in enumerate(contents):
            parts = as_list(_get(content, "parts"))
            for index, part in enumerate(parts):
                if call := as_dict(_get(part, "functionCall")):
                    yield Link(call, "id", as_text(call.get("name")))
                elif result := as_dict(_get(part, "functionResponse")):
                    # Some clients give each result a content of its own.
                    siblings, position = (contents, place) if len(parts) == 1 else (parts, index)
                    yield Link(result, "id", as_text(result.get("name")) or None, "response", siblings, position)

    def decode_reply(self, frames: Frames) -> ModelReply | None:
        # Without alt=sse, a stream is one JSON array.
        chunks = [chunk for value in frames.values for chunk in _each(value)]
        error = next(filter(None, map(error_in, chunks)), None)
        if not error and not any(_get(chunk, key) for chunk in chunks for key in ("candidates", "promptFeedback")):
            return None
        reply, finished = ModelReply(error=error), False
        parts: list[dict[str, Any]] = []
        grounding: dict[str, Call] = {}
        for chunk in chunks:
            if blocked := as_text(_get(_get(chunk, "promptFeedback"), "blockReason")):
                reply.error = f"the prompt was blocked ({blocked})"
            for candidate in dicts_in(chunk.get("candidates")):
                parts += _parts(candidate.get("content"))
                for call in _grounding_calls(candidate):
                    if call.args or call.name not in grounding:
                        grounding[call.name] = replace(call, hosted=True)
                reason = as_text(_get(candidate, "finishReason"))
                if reason and reason != "FINISH_REASON_UNSPECIFIED":
                    finished = True
                    reply.error = reply.error if reason in _ANSWERED else f"the model stopped with {reason}"
        reply.text, reply.reasoning = _text_in(parts, thought=False), _text_in(parts, thought=True)
        reply.calls = _calls_in(parts)
        for keys in ({_snake(key) for key, value in part.items() if value is not None} for part in parts):
            reply.unknown += [] if keys & _CONTENT else sorted(k for k in keys if not _ABOUT_CONTENT.fullmatch(k))
        reply.calls += [call for name, call in grounding.items() if all(name != c.name for c in reply.calls)]
        if not finished and (frames.streamed or isinstance(frames.values[0], list) or not parts):
            reply.error = reply.error or UNFINISHED
        else:
            reply.tokens = tokens_in(chunks)
        return reply

    def encode_reply(self, target: str, body: dict[str, Any], reply: ModelReply) -> tuple[str, bytes]:
        request = self.decode_request(target, {})
        parts: list[dict[str, Any]] = [{"text": reply.text}] if reply.text or not reply.calls else []
        parts += [
            {"functionCall": {"id": call.id or fresh_id("call"), "name": call.name, "args": as_dict(call.args)}}
            for call in reply.calls
        ]
        chunk = {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}],
            "usageMetadata": {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0},
            "modelVersion": request.model,
            "responseId": fresh_id("resp"),
        }
        if not request.stream:
            return as_json(chunk)
        return as_sse([chunk]) if parse_qs(target.partition("?")[2]).get("alt") == ["sse"] else as_json([chunk])


def _text_in(parts: list[dict[str, Any]], thought: bool) -> str:
    return "".join(as_text(part.get("text")) for part in parts if bool(part.get("thought")) == thought)


def _calls_in(parts: list[dict[str, Any]]) -> list[Call]:
    calls: list[Call] = []
    continues = False
    for part in parts:
        if function := as_dict(_get(part, "functionCall")):
            if function.get("name") or not continues:
                args = arguments_of(json.dumps(function.get("args") or {}))  # a copy, which pieces may add to
                calls.append(Call(as_text(function.get("name")), args, as_text(function.get("id")) or None))
            for piece in dicts_in(_get(function, "partialArgs")):
                _add_piece(calls[-1].args, piece)
            continues = bool(_get(function, "willContinue"))
        elif code := as_dict(_get(part, "executableCode")):
            args = {key: value for key, value in code.items() if key != "id"}
            calls.append(Call("code_execution", args, as_text(code.get("id")) or None, hosted=True))
        elif hosted := as_dict(_get(part, "toolCall")):
            kind = re.sub("(?<=google_search)_.*", "", as_text(_get(hosted, "toolType")).lower())
            name = as_text(_get(hosted, "toolName")) or kind or "tool_call"
            calls.append(Call(name, arguments_of(hosted.get("args")), as_text(hosted.get("id")) or None, hosted=True))
    return calls


def _add_piece(args: Any, piece: dict[str, Any]) -> None:
    """Vertex AI can stream arguments as values at JSON paths; strings at one path are appended."""
    found = _PATH_STEP.findall(as_text(_get(piece, "jsonPath")))[:20]
    steps: list[Any] = [int(index) if index else quoted or key for index, quoted, key in found]
    values = (_get(piece, f"{kind}Value") for kind in ("string", "number", "bool"))
    value = next((value for value in values if value is not None), None)
    holder = args
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        if isinstance(holder, list) and isinstance(step, int):
            holder += [None] * (step + 1 - len(holder))
        elif isinstance(holder, dict) and isinstance(step, str):
            holder.setdefault(step, None)
        else:
            return
        container: Any = holder
        if following is None:
            container[step] = as_text(container[step]) + value if isinstance(value, str) else value
        elif container[step] is None:
            container[step] = [] if isinstance(following, int) else {}
        holder = container[step]


def _grounding_calls(candidate: dict[str, Any]) -> Iterator[Call]:
    """Searches and fetches that the provider ran may show only as metadata."""
    grounding = _get(candidate, "groundingMetadata")
    for name, key in (("google_search", "webSearchQueries"), ("retrieval", "retrievalQueries")):
        if queries := _get(grounding, key):
            yield Call(name, {"queries": queries})
    sources = {_snake(key) for chunk in dicts_in(_get(grounding, "groundingChunks")) for key in chunk}
    if _get(candidate, "urlContextMetadata"):
        sources.discard("web")  # the pages that it fetched
    if _get(grounding, "retrievalQueries"):
        sources.discard("retrieved_context")
    if queries := _get(grounding, "imageSearchQueries"):
        yield Call("google_search", {"queries": [*as_list(_get(grounding, "webSearchQueries")), *as_list(queries)]})
    yield from (Call(_SOURCES.get(source, source), {}) for source in sorted(sources))
    if pages := dicts_in(_get(_get(candidate, "urlContextMetadata"), "urlMetadata")):
        yield Call("url_context", {"urls": [_get(page, "retrievedUrl") for page in pages]})


def _result_of(result: dict[str, Any]) -> Message:
    response = as_dict(result.get("response"))
    only = as_text(next(iter(response.values()))) if len(response) == 1 else ""
    text = only or json.dumps(response, ensure_ascii=False)
    return Message("tool", text, call_id=as_text(result.get("id")) or None, failed=bool(response.get("error")))


def _tools(body: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for tool in _each(body.get("tools")):
        for key, value in tool.items():
            if _snake(key) == "function_declarations":
                for function in _each(value):
                    schema = _get(function, "parametersJsonSchema") or _json_schema(function.get("parameters"))
                    yield as_text(function.get("name")), as_dict(schema)
            elif value is not None:
                yield _snake(key), {}


def _json_schema(schema: Any) -> Any:
    """Gemini's own schemas spell types in capitals."""
    if isinstance(schema, dict):
        return {k: v.lower() if k == "type" and isinstance(v, str) else _json_schema(v) for k, v in schema.items()}
    return list(map(_json_schema, schema)) if isinstance(schema, list) else schema
