"""A test runner for LLM agents. Green means it was checked."""

from agenttest._version import __version__

__all__ = ["__version__"]
