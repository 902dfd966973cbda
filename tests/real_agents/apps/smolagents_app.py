"""smolagents: a CodeAgent, which runs the Python in the model's text, or a ToolCallingAgent."""

import os
import sys

import files
import smolagents


@smolagents.tool
def read_file(path: str) -> str:
    """Return the text of a file.

    Args:
        path: The file.
    """
    return files.read_file(path)


@smolagents.tool
def write_file(path: str, content: str) -> str:
    """Create or replace a file.

    Args:
        path: The file.
        content: Its new text.
    """
    return files.write_file(path, content)


if __name__ == "__main__":
    kind, *prompt = sys.argv[1:]
    model = smolagents.OpenAIModel(os.environ["AGENTTEST_MODEL"])
    agent = getattr(smolagents, kind)(tools=[read_file, write_file], model=model, verbosity_level=0)
    print(agent.run(" ".join(prompt)))
