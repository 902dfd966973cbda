"""EvalView's command line has no adapter for an arbitrary program, so this gives one to its library."""

import asyncio
from datetime import datetime
from typing import Any

from evalview.adapters.base import AgentAdapter
from evalview.core.loader import TestCaseLoader
from evalview.core.parallel import execute_tests_parallel
from evalview.core.types import EvaluationResult, ExecutionMetrics, ExecutionTrace, TestCase
from evalview.evaluators.evaluator import Evaluator
from evalview.reporters.json_reporter import JSONReporter


class ShellAdapter(AgentAdapter):
    @property
    def name(self) -> str:
        return "shell"

    async def execute(self, query: str, context: dict[str, Any] | None = None) -> ExecutionTrace:
        start = datetime.now()
        process = await asyncio.create_subprocess_exec("./agent.sh", query, stdout=asyncio.subprocess.PIPE)
        output, _ = await process.communicate()
        end = datetime.now()
        metrics = ExecutionMetrics(total_cost=0, total_latency=(end - start).total_seconds() * 1000)
        return ExecutionTrace(
            session_id=query, start_time=start, end_time=end, steps=[], final_output=output.decode(), metrics=metrics
        )


async def main() -> None:
    adapter, evaluator, results = ShellAdapter(), Evaluator(skip_llm_judge=True), []

    async def execute(case: TestCase) -> tuple[bool, EvaluationResult]:
        result = await evaluator.evaluate(case, await adapter.execute(case.input.query))
        results.append(result)
        return result.passed, result

    await execute_tests_parallel(TestCaseLoader.load_from_directory("tests"), execute, max_workers=2)
    JSONReporter.save(results, "results/all.json")


asyncio.run(main())
