"""`agenttest run` with a CPU timer around each phase. Its last line is JSON: seconds for each."""

import atexit
import json
import os
import pkgutil
import time
from collections.abc import Callable
from typing import Any

from agenttest.cli import main

PHASES = {
    "loading and planning": ["plan.planner:make_plan"],
    "preparing: the tape, folders and a snapshot": ["case.phases:prepare", "case.prepare:CaseFolders.remove"],
    "supervising the agent": ["case.phases:converse"],
    "the gateway": ["gateway.server:Gateway._accept", "gateway.server:Gateway._serve"],
    "collecting and judging": ["case.phases:collect", "case.phases:judge"],
    "artifacts and the report": [
        *("case.phases:draft_receipt", "case.phases:finish"),
        *("execution.record:RunRecord.add", "execution.record:RunRecord.close"),
    ],
}
spent = dict.fromkeys(PHASES, 0.0)


def timed(phase: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        began = time.thread_time()
        try:
            return function(*arguments, **keywords)
        finally:
            spent[phase] += time.thread_time() - began

    return wrapper


def report() -> None:
    times = os.times()
    rest = times.user + times.system - sum(spent.values())
    children = times.children_user + times.children_system
    print(json.dumps({"agents and their supervisors": children, **spent, "the rest of the runner": rest}))


for phase, names in PHASES.items():
    for name in names:
        module, _, path = name.partition(":")
        inside, _, attribute = path.rpartition(".")
        owner = pkgutil.resolve_name(f"agenttest.{module}:{inside}")
        setattr(owner, attribute, timed(phase, getattr(owner, attribute)))
atexit.register(report)
main()
