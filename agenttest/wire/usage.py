"""The tokens that a reply reports, in any vendor's spelling. Where its figures disagree, the larger one counts."""

import re
from collections.abc import Iterable
from typing import Any

from agenttest.common.values import as_count, as_dict, dicts_in
from agenttest.wire.turn import Tokens

_ENVELOPES = ("message", "response", "interaction", "x_groq")
_OLLAMA_COUNTS = ("prompt_eval_count", "eval_count")
_CAPITAL = re.compile("(?=[A-Z])")
_PRICED_BY = ("model", "modelVersion", "service_tier")


def tokens_in(frames: Iterable[Any]) -> Tokens | None:
    """`frames` is one reply: its JSON body, or each event of its stream.

    A server that does not count sends zeros, and no real call costs nothing.
    """
    usage: dict[str, Any] = {}
    reported: dict[str, Any] = {}
    for frame in map(as_dict, frames):
        inner = [*dicts_in(frame.get("choices")), *(as_dict(frame[key]) for key in _ENVELOPES if key in frame)]
        for holder in (*inner, frame):
            found = holder.get("usage") or holder.get("usageMetadata") or holder.get("usage_metadata")
            if found := as_dict(found) or {key: holder[key] for key in _OLLAMA_COUNTS if key in holder}:
                usage = _updated(usage, found)
            reported |= {key: holder[key] for key in _PRICED_BY if holder.get(key)}
        if usage and not frame.keys().isdisjoint(("data", "embeddings")):
            usage.setdefault("completion_tokens", 0)  # an embedding writes none
    tokens = _counted(usage, {**reported, "usage": usage})
    return tokens if tokens and tokens.total else None


def steps_of(tokens: Tokens) -> list[Tokens]:
    """The parts of a reply that are priced apart: Anthropic's iterations may each have a model of their own."""
    usage = as_dict(tokens.reported.get("usage"))
    shared = {key: usage[key] for key in ("service_tier", "speed") if key in usage}
    once, steps = {"server_tool_use": usage.get("server_tool_use")}, []
    for entry in dicts_in(usage.get("iterations")):
        model = entry.get("model") or tokens.reported.get("model")
        if step := tokens_in([{"model": model, "usage": once | shared | entry}]):
            once = {}
            steps.append(step)
    return steps if steps and sum(step.total for step in steps) >= tokens.total else [tokens]


def billed_usd(tokens: Tokens) -> float:
    """What the reply itself says that it cost, as those of OpenRouter, Perplexity and xAI do; else 0."""
    usage = as_dict(tokens.reported.get("usage"))
    said = as_dict(usage.get("cost")).get("total_cost", usage.get("cost"))
    in_ticks = (as_count(usage.get("cost_in_usd_ticks")) or 0) / 1e10
    return max(in_ticks, said) if isinstance(said, int | float) and said < 1e9 else in_ticks


def _updated(usage: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Counts are running totals, and some servers fill the ones they do not repeat with zero."""
    return usage | {key: value or usage.get(key, value) for key, value in later.items()}


def _counted(raw: dict[str, Any], reported: dict[str, Any]) -> Tokens | None:
    usage = {key if key.islower() else _CAPITAL.sub("_", key).lower(): value for key, value in raw.items()}
    counts = {key: value for key, value in usage.items() if as_count(value)}
    for key, details in usage.items():
        if isinstance(details, dict):
            counts |= {f"{key}.{inner}": value for inner, value in details.items() if as_count(value)}

    def most(*paths: str) -> int:
        found = counts.keys() & paths
        return max(map(counts.__getitem__, found)) if found else 0

    total = most("total_tokens", "total_token_count")
    for pair in (("prompt_tokens", "completion_tokens"), ("input_tokens", "output_tokens")):
        if not total and sum(as_count(usage.get(key)) is not None for key in pair) == 1:
            return None  # half a count; only Gemini and Ollama leave out one that is zero
    read, written = most("cache_read_input_tokens"), most("cache_creation_input_tokens")
    prompt = most("prompt_tokens") or most("input_tokens") + read + written  # Anthropic keeps its cache apart
    prompt = prompt or most("prompt_token_count", "total_input_tokens", "prompt_eval_count")
    prompt += most("tool_use_prompt_token_count", "total_tool_use_tokens")
    completion = most(
        "completion_tokens", "output_tokens", "candidates_token_count", "total_output_tokens", "eval_count"
    )
    completion += most("thoughts_token_count", "total_thought_tokens")
    reasoning = most(
        "reasoning_tokens", *(f"{kind}_tokens_details.reasoning_tokens" for kind in ("completion", "output"))
    )
    if reasoning > completion and not total:  # too many to be a part of it
        completion += reasoning
    details = ("prompt_tokens_details", "input_tokens_details")
    read = read or most(*(f"{key}.cached_tokens" for key in details), "cached_content_token_count")
    written = written or most(*(f"{key}.cache_write_tokens" for key in details))
    steps = [step for entry in dicts_in(usage.get("iterations")) if (step := _counted(entry, {"usage": entry}))]
    prompt = max(prompt, sum(step.prompt for step in steps))
    completion = max(completion, sum(step.completion for step in steps))
    # What only the total shows is reasoning, unless nothing was written at all.
    if completion:
        completion = max(completion, total - prompt)
    return Tokens(max(prompt, total - completion), completion, read, written, reported)
