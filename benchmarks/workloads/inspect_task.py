import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import includes
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import subprocess


@solver
def shell_agent() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        result = await subprocess(["./agent.sh", state.input_text])
        state.output = ModelOutput.from_content("agent", result.stdout)
        return state

    return solve


@task
def bench() -> Task:
    cases = json.loads(Path("cases.json").read_bytes())
    samples = [Sample(input=prompt, target=answer) for prompt, answer in cases.items()]
    return Task(dataset=samples, solver=shell_agent(), scorer=includes())
