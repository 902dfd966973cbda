"""The back end that chooses among a case's upstreams."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from agenttest.common.values import as_dict
from agenttest.gateway.backend import Backend, Halt, Response, error_response
from agenttest.gateway.links import LINKED, LINKS_EACH
from agenttest.suite.model import Model, entry_for
from agenttest.wire import path_of
from agenttest.wire.bedrock import model_and_action
from agenttest.wire.exchange import Request

MANTLE_PATH = "/bedrock-mantle"
"""The path on the gateway that stands for the root of Bedrock's Mantle host."""
_MAKERS = {
    "anthropic": re.compile(r"claude"),
    "gemini": re.compile(r"gemini|gemma"),
    "openai": re.compile(r"(ft:)?(gpt-|chatgpt|o\d|text-embedding-(3|ada))"),
    "": re.compile(r"(meta-)?llama|mi[sx]tral|codestral|deepseek|qwen|grok|command-|kimi|glm-|sonar"),
}
"""By the start of a model's name. The last are of vendors that have no `provider`."""
_BEDROCK_NAME = re.compile(r"[a-z-]+\.[a-z]")
"""Bedrock's names start with a maker or a region, as in openai.gpt-oss-120b."""
_ALSO_SPOKEN = {"azure": ("openai", "anthropic"), "bedrock": ("openai", "anthropic", "azure")}
"""Beside its own API. Every other vendor has OpenAI's."""
_ID = re.compile(rb'"(?:\w*id|name)"\s*:\s*"(?:[^"\\]*/)?([\w.-]{4,200})"')
_MODEL_FIELD = re.compile(rb'"model"\s*:\s*"([^"\\]+)"|name="model"\r\n\r\n([^\r]+)')
_HEAD_BYTES = 16_384


def api_of(request: Request) -> str:
    """The provider whose API a request is in."""
    path, headers = path_of(request.target), dict(request.headers)
    if model_and_action(path)[0] or headers.get("authorization", "").startswith("AWS4-"):
        return "bedrock"
    if path.startswith(f"{MANTLE_PATH}/") or Model(endpoint=request.origin).vendor == "bedrock":
        return "bedrock"
    if "anthropic-version" in headers or path.startswith("/v1/messages"):
        return "anthropic"
    if "x-goog-api-key" in headers or re.match(r"(/upload)?/v1(beta|alpha)/(?!openai/)", path):
        return "gemini"
    if path.startswith("/openai/"):
        return "azure"
    return "ollama" if re.match(r"/api/(?!v\d)", path) else "openai"


def _names_in(request: Request) -> list[str]:
    """An upload, such as a batch's or a recording's, names its model inside."""
    if request.model_names or request.json is not None:
        return request.model_names
    found = _MODEL_FIELD.search(request.body)
    return [(found[1] or found[2]).decode(errors="replace")] if found else []


def _rightful_provider(request: Request, model: Model, named: bool) -> str | None:
    """For a request that is not for this vendor's own endpoint, whose it is: empty where that is not known."""
    vendor, api = model.vendor, api_of(request)
    if vendor is None or api == vendor != "openai":
        return None
    if api != vendor and api not in _ALSO_SPOKEN.get(vendor, ("openai",)):
        return api
    if named or not request.model:
        return None if named or api == "openai" else api
    name = request.model.rpartition("/")[2].lower()
    if vendor == "bedrock" and _BEDROCK_NAME.match(name):
        return None
    maker = next((maker for maker, pattern in _MAKERS.items() if pattern.match(name)), None)
    if api != "openai":
        return api
    if vendor in ("openai", "azure"):  # their models may have any name
        return None if maker in (None, "openai") else maker
    return None if maker == vendor else maker or ""


def _is_at(model: Model, host: str) -> bool:
    return any(fnmatchcase(host, urlsplit(endpoint).hostname or "") for endpoint in model.endpoints)


def _line_to_add(name: str, provider: str) -> str:
    where = {"": "endpoint: URL, api_key_env: VARIABLE", "azure": "provider: azure, endpoint: URL"}
    return f"other_models: [{{name: {json.dumps(name)}, {where.get(provider, f'provider: {provider}')}}}]"


class Router(Backend):
    def __init__(self, models: Sequence[Model], connect: Callable[[Model, int], Backend]) -> None:
        """The case's own model comes first. `connect` is also given the first number for that upstream's links."""
        self._models, self._connect = list(models), connect
        self._backends: dict[int, Backend] = {}
        self._issuers: dict[str, Model] = {}
        """The ids in replies, such as a file's, and who gave them out."""
        self._speakers: dict[str, Model] = {}
        self._lock = threading.Lock()

    def respond(self, request: Request, main: bool) -> Response:
        names = _names_in(request)
        named = entry_for(names, self._models)
        model = named or self._unnamed(request, bool(names))
        if (provider := _rightful_provider(request, model, named is not None)) is not None:
            if not names and not request.is_model_call:  # clients probe for what kind of server they have
                return error_response(404, "no upstream of this case has this API")
            name = names[0] if names else "*"
            remedy = f"Correct the entry for {named.name}" if named else "Add under spec"
            raise Halt(
                "infra",
                f"the call for {name} to {path_of(request.target)} is another vendor's, so it was not sent to "
                f"{model.upstream}. {remedy}: {_line_to_add(name, provider)}",
            )
        place = self._models.index(model)
        with self._lock:
            self._speakers.setdefault(api_of(request), model)
            if place not in self._backends:
                self._backends[place] = self._connect(model, place * LINKS_EACH)
        response = self._backends[place].respond(request, main)
        self.unreachable = self._backends[place].unreachable or self.unreachable
        if len(self._models) > 1 and not isinstance(response.body, bytes):
            response.body = self._noting_ids(response.body, model)
        return response

    def _unnamed(self, request: Request, has_model: bool) -> Model:
        """For a request that no entry names."""
        host = urlsplit(request.origin or "").hostname
        models = [model for model in self._models if host and _is_at(model, host)] or self._models
        if has_model:
            return models[0]
        if (linked := LINKED.fullmatch(request.target)) and int(linked[1]) // LINKS_EACH < len(self._models):
            return self._models[int(linked[1]) // LINKS_EACH]
        words = [*re.split("[/:]", path_of(request.target)), *as_dict(request.json).values()]
        if issuers := [self._issuers[word] for word in words if isinstance(word, str) and word in self._issuers]:
            return issuers[0]
        api = api_of(request)
        for model in models:
            provider = model.vendor or model.provider
            if provider == api or (api == "openai" and provider not in ("anthropic", "gemini", "bedrock")):
                return model
        return self._speakers.get(api, models[0])

    def _noting_ids(self, chunks: Iterable[bytes], model: Model) -> Iterator[bytes]:
        head = b""
        for chunk in chunks:
            if len(head) < _HEAD_BYTES:
                head += chunk[:_HEAD_BYTES]
                # An id has a digit or a dash. A tool's name could be any word of a path.
                ids = (found.decode() for found in _ID.findall(head) if not found.isalpha())
                self._issuers.update(dict.fromkeys(ids, model))
            yield chunk
