"""What a model call costs."""

import warnings
from collections.abc import Mapping

from agenttest.suite.model import Model, same_model
from agenttest.wire.turn import Tokens

_LIBRARY_NAMES = {"openai": "openai", "anthropic": "anthropic", "gemini": "google"}


class Prices:
    def __init__(self, model: Model, use_library: bool = True) -> None:
        self._model, self._use_library = model, use_library

    def cost(self, asked_for: str | None, tokens: Tokens) -> float | None:
        """In USD, or None where no price is known. A side call may ask for another model than the suite's."""
        model = self._model
        name = asked_for or model.name
        if model.price is not None and (model.name == "default" or same_model(name, model.name)):
            return _at(model.price, tokens)
        if not self._use_library or model.provider == "ollama":
            return None
        import genai_prices  # slow to import; it reads its bundled table and makes no request

        usage = genai_prices.Usage(
            input_tokens=tokens.prompt,
            output_tokens=tokens.completion,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_written,
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                priced = genai_prices.calc_price(usage, name, provider_id=_LIBRARY_NAMES.get(model.provider or ""))
        except (LookupError, ValueError):
            return None
        return float(priced.total_price)


def _at(price: Mapping[str, float], tokens: Tokens) -> float:
    return (tokens.prompt * price["input"] + tokens.completion * price["output"]) / 1_000_000
