"""Choosing the driver for an agent."""

from agenttest.agent.command_driver import CommandDriver
from agenttest.agent.driver import Driver
from agenttest.agent.function_driver import FunctionDriver
from agenttest.suite.model import Agent


def driver_for(agent: Agent) -> type[Driver]:
    if agent.launch.http:
        from agenttest.agent.http_drivers import RunningServerDriver, ServerDriver  # ssl is slow to import

        return RunningServerDriver if agent.launch.url else ServerDriver
    if agent.launch.python:
        return FunctionDriver
    return CommandDriver
