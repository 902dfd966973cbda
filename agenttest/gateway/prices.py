"""What a model call costs."""

import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agenttest.common.values import as_dict, as_list, as_text
from agenttest.suite.model import Model, entry_for
from agenttest.wire.turn import Call, Tokens
from agenttest.wire.usage import billed_usd, steps_of

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_LIBRARY_NAMES = {"openai": "openai", "anthropic": "anthropic", "gemini": "google", "azure": "azure", "bedrock": "aws"}
_FLAVORS = ("default", "chat", "responses", "anthropic")
"""The library's names for the shapes of usage that a model call can have."""


class Prices:
    """A side call may ask for another model than the suite's, so each question names the one asked for."""

    def __init__(self, model: Model, use_library: bool = True, others: Sequence[Model] = ()) -> None:
        self._model, self._use_library = model, use_library and model.provider != "ollama"
        self._models, self._of_others = [model, *others], [Prices(other, use_library) for other in others]

    def has_entry(self, name: str) -> bool:
        return entry_for([name], self._models) is not None

    def _of(self, asked_for: str | None) -> "Prices":
        """Those of the entry that names this model."""
        entry = entry_for([asked_for] if asked_for else [], self._models)
        return [self, *self._of_others][self._models.index(entry)] if entry else self

    def knows(self, asked_for: str | None) -> bool:
        if (other := self._of(asked_for)) is not self:
            return other.knows(asked_for)
        return bool(self._own_price(asked_for) or self._listed(asked_for or self._model.name))

    def cost(self, asked_for: str | None, tokens: Tokens, calls: Sequence[Call] = ()) -> float | None:
        """In USD, or None where no price is known."""
        if (other := self._of(asked_for)) is not self:
            return other.cost(asked_for, tokens, calls)
        if price := self._own_price(asked_for):
            cost = (tokens.prompt * price["input"] + tokens.completion * price["output"]) / 1_000_000
        else:
            name = asked_for or self._model.name
            first, *others = steps = steps_of(tokens)
            counts_them = any(as_dict(step.reported.get("usage")).get("server_tool_use") for step in steps)
            parts = [self._listed_cost(name, first, {} if counts_them else _searches(name, calls))]
            parts += [self._listed_cost(name, step, {}) for step in others]
            if None in parts:
                return None
            cost = sum(filter(None, parts))
        return max(cost, billed_usd(tokens))

    def _own_price(self, asked_for: str | None) -> Mapping[str, float] | None:
        model = self._model
        return model.price if model.name == "default" or model.answers_to(asked_for or model.name) else None

    def _listed(self, name: str) -> "tuple[Provider, ModelInfo] | None":
        """The host says who bills. Behind one that the library does not know, the provider or the name does."""
        if not self._use_library or not name:
            return None
        from genai_prices.data_snapshot import get_snapshot  # slow to import; it makes no request

        table, host = get_snapshot(), None
        with suppress(LookupError):
            host = table.find_provider(None, None, self._model.upstream)
        with suppress(LookupError):
            provider = _LIBRARY_NAMES.get(self._model.provider or "")
            return table.find_provider_model(name.removeprefix("models/"), host, provider, None)
        return None

    def _listed_cost(self, asked_for: str, tokens: Tokens, searches: Mapping[str, int]) -> float | None:
        answered_by = as_text(tokens.reported.get("model") or tokens.reported.get("modelVersion"))
        names = [answered_by, asked_for]
        if self._model.provider == "bedrock":  # only the request says whether it is served globally, which costs less
            names.reverse()
        if not (listed := self._listed(names[0]) or self._listed(names[1])):
            return None
        from genai_prices import Usage

        provider, model = listed
        counted: dict[str, Any] = {
            "input_tokens": tokens.prompt,
            "output_tokens": tokens.completion,
            "cache_read_tokens": tokens.cache_read,
            "cache_write_tokens": tokens.cache_written,
            **searches,
        }
        with warnings.catch_warnings(action="ignore"):
            for counts in (_with_details(counted, provider, tokens), counted):
                with suppress(ValueError):  # details that do not add up
                    return float(model.calc_price(Usage(**counts), provider, price_context=_tier(tokens)).total_price)
        return None


def _searches(model: str, calls: Sequence[Call]) -> dict[str, int]:
    """For vendors that bill a search, but show it only as a call and not in the usage."""
    web = files = 0
    for call in (call for call in calls if call.hosted and "mcp" not in call.aliases):
        args = as_dict(call.args)
        if call.name == "google_search":  # billed for each query since Gemini 3, and for each prompt before
            web += 1 if re.search(r"gemini-[12]\b", model) else len(as_list(args.get("queries"))) or 1
        web += call.name == "web_search" and args.get("type") not in ("open_page", "find_in_page", "find")
        files += call.name == "file_search"
    return {name: count for name, count in (("web_searches", web), ("storage_searches", files)) if count}


def _with_details(counted: dict[str, Any], provider: "Provider", tokens: Tokens) -> dict[str, Any]:
    """Adds what the library reads in the reply, such as searches, audio and the lifetime of a cache."""
    counts, reply = dict(counted), dict.fromkeys(("usage", "usageMetadata"), tokens.reported.get("usage"))
    for flavor in _FLAVORS:
        with suppress(ValueError):  # not this shape
            for name, count in vars(provider.extract_usage(reply, api_flavor=flavor)[1]).items():
                counts[name] = max(count, counts.get(name, 0))
    return counts


def _tier(tokens: Tokens) -> dict[str, str]:
    said = {**tokens.reported, **as_dict(tokens.reported.get("usage"))}
    tier = as_text(said.get("service_tier") or said.get("serviceTier") or said.get("trafficType"))
    context = {"service_tier": tier.lower().removeprefix("on_demand_"), "speed": as_text(said.get("speed"))}
    return context | ({"processing": "batch"} if tier == "batch" else {})
