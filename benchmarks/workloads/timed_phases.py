"""`agenttest run` with a CPU timer around each phase. Each process ends with a line of JSON: seconds for each."""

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
spent, runner = dict.fromkeys(PHASES, 0.0), os.getpid()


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
    own = {**spent, "the rest of the runner": times.user + times.system - sum(spent.values())}
    # The runner's children are the jobs, which count themselves, and whatever those started.
    others = times.children_user + times.children_system if os.getpid() == runner else -sum(own.values())
    print(json.dumps({"agents and their supervisors": others, **own}), flush=True)


def report_and_exit(code: int, leave: Callable[[int], None] = os._exit) -> None:
    report()
    leave(code)


for phase, names in PHASES.items():
    for name in names:
        module, _, path = name.partition(":")
        inside, _, attribute = path.rpartition(".")
        owner = pkgutil.resolve_name(f"agenttest.{module}:{inside}")
        setattr(owner, attribute, timed(phase, getattr(owner, attribute)))
atexit.register(report)
os.register_at_fork(after_in_child=lambda: spent.update(dict.fromkeys(spent, 0.0)))
os._exit = report_and_exit
main()
