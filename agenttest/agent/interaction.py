"""Answering an agent's blocking questions from the case's `interaction_script`."""

import json
from collections.abc import Mapping, Sequence

from agenttest.agent.events import Event
from agenttest.agent.process import Stdin
from agenttest.values import brief


class Interviewee:
    def __init__(self, script: Sequence[Mapping[str, str]] | None, stdin: Stdin) -> None:
        self.unused = list(script or ())
        self.unanswered: str | None = None
        self._stdin = stdin

    def hear(self, event: Event) -> None:
        if event["type"] != "interaction" or not event.get("blocking") or self.unanswered:
            return
        asked = {key: event[key] for key in ("kind", "phase", "text") if key in event}
        if not self.unused:
            self.unanswered = f"the agent asked {brief(asked)}, and no answer was left. Add one to interaction_script"
        elif any(key in self.unused[0] and self.unused[0][key] != event.get(key) for key in ("kind", "phase")):
            self.unanswered = (
                f"the agent asked {brief(asked)}, but the next step of interaction_script is {brief(self.unused[0])}"
            )
        else:
            step = self.unused.pop(0)
            answer = {key: step[key] for key in ("action", "text") if key in step}
            self._stdin.pending += json.dumps(answer).encode() + b"\n"
