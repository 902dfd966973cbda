"""Pydantic AI: one agent with file tools."""

import os
import sys

from files import read_file, write_file
from pydantic_ai import Agent


def answer(prompt: str) -> str:
    model = f"openai:{os.environ['AGENTTEST_MODEL']}"
    agent = Agent(model, instructions="Do the task with your tools.", tools=[read_file, write_file])
    return agent.run_sync(prompt).output


if __name__ == "__main__":
    print(answer(sys.argv[1]))
