"""Calls a `python:` agent. Run as a script by the user's own interpreter, which need not have agenttest.

Arguments: the project root, `module:function`, the file that holds the prompt, the file for the returned value.
"""

from __future__ import annotations

import importlib
import json
import sys


async def _awaited(pending: object) -> object:
    return await pending  # type: ignore[misc]


def main(project: str, target: str, prompt_file: str, returned_file: str) -> None:
    sys.path[0] = project
    sys.dont_write_bytecode = True  # the project is not the agent's to change
    sys.argv = [target]
    module, _, attributes = target.partition(":")
    function = importlib.import_module(module)
    for attribute in attributes.split("."):
        function = getattr(function, attribute)
    with open(prompt_file, encoding="utf-8", newline="") as file:
        prompt = file.read()
    returned = function(prompt)  # type: ignore[operator]
    if hasattr(returned, "__await__"):
        import asyncio

        returned = asyncio.run(_awaited(returned))
    if hasattr(returned, "__next__") or hasattr(returned, "__anext__"):
        sys.exit(f"{target} returned a generator, so its body never ran. Return the whole output instead.")
    if returned is not None:
        structured = isinstance(returned, (dict, list))
        with open(returned_file, "w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(json.dumps(returned, ensure_ascii=False, default=str) if structured else str(returned))


if __name__ == "__main__":
    main(*sys.argv[1:])
