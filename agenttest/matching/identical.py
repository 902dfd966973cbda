"""The usual case of a replay, which needs no rule: a request that is written exactly as the recorded one."""

import json
from typing import Any

from agenttest.common.values import Shared


class IdentityCheck:
    """Compares values as JSON text, so that key order counts and 1 is not true."""

    def __init__(self) -> None:
        self._proven: dict[int, tuple[Shared, Any]] = {}
        """By a message's id: the message, and the recorded one that it was found identical to."""

    def holds(self, sent: Any, recorded: Any) -> bool:
        if isinstance(sent, Shared):
            return self._holds_for_message(sent, recorded)
        if isinstance(sent, dict) and isinstance(recorded, dict):
            return list(sent) == list(recorded) and all(map(self.holds, sent.values(), recorded.values()))
        if isinstance(sent, list) and isinstance(recorded, list):
            return len(sent) == len(recorded) and all(map(self.holds, sent, recorded))
        return json.dumps(sent) == json.dumps(recorded)

    def _holds_for_message(self, sent: Shared, recorded: Any) -> bool:
        """Every later request repeats a message, so two are compared only once."""
        proven = self._proven.get(id(sent))
        if proven and proven[1] is recorded:
            return True
        if json.dumps(sent) != json.dumps(recorded):
            return False
        self._proven[id(sent)] = sent, recorded
        return True
