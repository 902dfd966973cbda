"""OpenAI Agents SDK: a triage agent hands off to a worker, which has file tools and an MCP server."""

import asyncio
import os
import sys
from pathlib import Path

from agents import Agent, Runner, function_tool
from agents.mcp import MCPServerStdio
from files import read_file, write_file


async def answer(prompt: str) -> str:
    model = os.environ["AGENTTEST_MODEL"]
    server = str(Path(__file__).with_name("clock_server.py"))
    async with MCPServerStdio(
        {"command": sys.executable, "args": [server]}, client_session_timeout_seconds=60
    ) as clock:
        worker = Agent(
            name="File Worker",
            instructions="Do the task with your tools.",
            model=model,
            tools=[function_tool(read_file), function_tool(write_file)],
            mcp_servers=[clock],
        )
        poet = Agent(name="Poet", instructions="Answer in verse.", model=model)
        triage = Agent(name="Triage", instructions="Hand off to a specialist.", model=model, handoffs=[worker, poet])
        return str((await Runner.run(triage, prompt)).final_output)


if __name__ == "__main__":
    print(asyncio.run(answer(sys.argv[1])))
