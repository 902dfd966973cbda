"""What became of the calls that a model asked for, as far as the wire shows."""

import re
from collections.abc import Sequence

from agenttest.common.values import as_dict, replace, shorten
from agenttest.evidence.inner_calls import runs_other_tools
from agenttest.evidence.observation import ToolCall
from agenttest.evidence.tool_map import ToolMap
from agenttest.wire.exchange import Exchange, Request
from agenttest.wire.turn import Message

NOT_ON_OFFER = "it was not on offer"
_STORED_TOOLS = ("prompt", "cachedContent", "promptVariables")
"""A request with one of these keys may offer tools that only the provider holds."""


class Outcomes:
    def __init__(self, exchanges: Sequence[Exchange], tool_map: ToolMap) -> None:
        self._exchanges, self._tool_map = exchanges, tool_map
        self._messages = [each.request.decoded.messages if each.request.decoded else [] for each in exchanges]
        self._by_id = [{m.call_id: m for m in messages if m.call_id} for messages in self._messages]

    def settle(self, call: ToolCall, turn: int, place: int) -> ToolCall:
        """`place` is the call's position in the reply of that turn."""
        result, known = self._result(call, turn, place), self._tool_map
        if result and any(re.search(pattern, result.text) for pattern in known.tool_refusals):
            return replace(call, ok=False, refusal=shorten(" ".join(result.text.split()), 160))
        if not self._on_offer(call, turn, answered=result is not None):
            call = replace(call, refusal=NOT_ON_OFFER)
        if result is None:
            return call
        if result.failed or any(re.search(pattern, result.text) for pattern in known.tool_errors or ()):
            return replace(call, ok=False, flagged=bool(result.failed))
        told = result.failed is not None or known.tool_errors is not None
        return replace(call, ok=True) if told and call.name not in known.fails_silently else call

    def _result(self, call: ToolCall, turn: int, place: int) -> Message | None:
        """From the first later request that has it, since some servers use an id again, and some send none."""
        if call.id:
            return next((results[call.id] for results in self._by_id[turn + 1 :] if call.id in results), None)
        asked, start = [each.name for each in self._exchanges[turn].reply.calls], len(self._messages[turn])
        for messages in self._messages[turn + 1 :]:
            echoed = [each for message in messages[start:] for each in message.calls][: len(asked)]
            if [each.name for each in echoed] == asked:
                results = [message for message in messages[start:] if message.role == "tool"]
                if echoed[place].id:
                    return next((result for result in results if result.call_id == echoed[place].id), None)
                return results[place] if len(results) >= len(asked) else None
        return None

    def _on_offer(self, call: ToolCall, turn: int, answered: bool) -> bool:
        exchange, known = self._exchanges[turn], self._tool_map
        request = exchange.request.decoded
        if request is None or call.hosted or {*request.tools, *request.builtins}.intersection(call.names):
            return True
        if not as_dict(exchange.request.json).keys().isdisjoint(_STORED_TOOLS):
            return True
        # Coding agents run tools of theirs that they did not list, and say so when they do not.
        if answered and known.tool_refusals and call.name in (known.tools or {}):
            return True
        return offers_indirectly(exchange.request, call.name)


def offers_indirectly(request: Request, name: str) -> bool:
    """Whether a request offers a script tool or a dispatcher, and names this tool for it."""
    offered = request.decoded.tools if request.decoded else {}
    return any(map(runs_other_tools, offered)) and request.says(rf"\b{re.escape(name)}\b")
