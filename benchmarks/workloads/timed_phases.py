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
    "loading and planning": ["runner.plan:make_plan"],
    "reading the tape and lineage": ["runner.case:Deck.__init__"],
    "making and removing folders": [
        *("runner.case:CaseFolders.create", "runner.case:CaseFolders.remove"),
        *("runner.case:CaseBoundary.build", "runner.case:Launch.write_inputs"),
    ],
    "snapshots": ["runner.case:CaseBoundary.enclose", "runner.case:CaseBoundary.inspect"],
    "supervising the agent": ["runner.case:_CaseRun._run_agent"],
    "the gateway": ["gateway.server:Gateway._accept", "gateway.server:Gateway._serve"],
    "checks": ["runner.case:observe", "runner.case:_CaseRun._evaluate"],
    "artifacts and the report": [
        *("runner.case:_CaseRun._keep_evidence", "runner.case:store_artifacts"),
        *("runner.record:RunRecord.add", "runner.record:RunRecord.close"),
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
