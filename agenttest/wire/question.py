"""A one-turn request of the runner's own, in the protocol that a provider speaks."""

from typing import Any
from urllib.parse import quote

from agenttest.common.files import json_bytes
from agenttest.wire.exchange import Request

_MOST_TOKENS = 2048


def request_for(provider: str | None, endpoint: str, model: str, system: str, message: str, key: str) -> Request:
    """Ollama and most others serve Chat Completions. No temperature is set, since some models refuse one."""
    body: dict[str, Any]
    if provider == "anthropic":
        target, headers = "/v1/messages", [("x-api-key", key), ("anthropic-version", "2023-06-01")]
        turns = [{"role": "user", "content": message}]
        body = {"model": model, "max_tokens": _MOST_TOKENS, "system": system, "messages": turns}
    elif provider == "gemini" and not endpoint.rstrip("/").endswith(("/openai", "/openapi")):
        target = f"/v1beta/models/{quote(model.removeprefix('models/'), safe='')}:generateContent"
        headers = [("x-goog-api-key", key)]
        contents = [{"role": "user", "parts": [{"text": message}]}]
        body = {"systemInstruction": {"parts": [{"text": system}]}, "contents": contents}
    elif provider == "bedrock" and not endpoint.rstrip("/").endswith("/v1"):
        target, headers = f"/model/{quote(model, safe='')}/converse", [("authorization", f"Bearer {key}")]
        body = {"system": [{"text": system}], "messages": [{"role": "user", "content": [{"text": message}]}]}
    else:
        target, headers = "/v1/chat/completions", [("authorization", f"Bearer {key}")]
        turns = [{"role": "system", "content": system}, {"role": "user", "content": message}]
        body = {"model": model, "messages": turns}
    return Request("POST", target, json_bytes(body), [("content-type", "application/json"), *headers])
