"""A conversation's messages and answers in words."""

from collections.abc import Iterator, Sequence
from typing import Any

from agenttest.checks.table import failure_kind_of
from agenttest.common.values import counted, dollars, listing, shorten
from agenttest.render.terminal import Segment, quoted
from agenttest.report.model import OwnCalls, Receipt, TurnRecord, message_names

RAN_OUT = "The simulated user ran out of turns."
_MOST_MESSAGES = 8


def why_failed(turn: TurnRecord) -> str:
    """Empty if it did not."""
    unmet = [result["id"] for result in turn["assertions"] if failure_kind_of(result["id"], result["status"])]
    return "the conversation stopped here" if turn.get("stopped") else ", ".join(unmet)


def speaker(turn: TurnRecord) -> str:
    return "simulated user" if turn.get("simulated") else "user"


def user_usage(user: OwnCalls) -> str:
    calls = counted(user["llm_calls"], "call")
    tokens = f", {user['tokens']['total']} tokens" if user["tokens"] else ""
    return calls + tokens + (f", {dollars(user['cost_usd'])}" if user["cost_usd"] else "")


def turn_facts(receipt: Receipt) -> Iterator[str]:
    """For a headline, after the agent's own counts."""
    if turns := receipt.get("turns", ()):
        yield counted(len(turns), "message")
    if "user" in receipt:
        ran_out = ", ran out of turns" * any(turn.get("ran_out", False) for turn in turns)
        yield f"simulated user apart ({user_usage(receipt['user'])}{ran_out})"


def messages_of_calls(receipt: Receipt, calls: Sequence[dict[str, Any]]) -> dict[int, str]:
    """From the number of a model call in the transcript to the name of the message that it was made for."""
    turns = receipt.get("turns", [])
    names = (
        name for name, turn in zip(message_names(turns), turns, strict=True) for _ in range(turn.get("llm_calls", 0))
    )
    return dict(zip((n for n, call in enumerate(calls, 1) if call.get("kind") != "other"), names, strict=False))


def turn_lines(receipt: Receipt, length: int | None = None) -> Iterator[tuple[Segment, ...]]:
    """With `length`, texts are cut to it, and of a long conversation only the failed and the last messages show."""
    turns = receipt.get("turns", [])
    shown = range(len(turns)) if length is None else _telling(turns)
    names = message_names(turns)
    for place in shown:
        turn = turns[place]
        prompt, output = (shorten(text, length or len(text)) for text in (turn["prompt"], turn["output"]))
        why = why_failed(turn)
        yield (f"  {names[place]}", "bold"), (f" FAILED: {why}" if why else "", "red")
        yield ((f"    {speaker(turn)}", "cyan"),)
        yield (quoted(prompt),)
        # A tool's name is the agent's text, and must not be able to add a line.
        called = " ".join(listing(turn.get("tools", []), 5).split())
        yield ("    agent", "cyan"), (f" (called {called})" if called else "", "dim")
        yield (quoted(output),)
        if turn.get("ran_out"):
            yield ((f"    {RAN_OUT}", "yellow"),)
    if left_out := len(turns) - len(shown):
        yield ((f"  {left_out} more of the messages are in `agenttest show --case`.", "dim"),)


def _telling(turns: Sequence[TurnRecord]) -> list[int]:
    failed = [place for place, turn in enumerate(turns) if why_failed(turn)]
    return sorted([*dict.fromkeys([*failed, *reversed(range(len(turns)))])][:_MOST_MESSAGES])
