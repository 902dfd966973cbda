"""Calls a `python:` agent. Run as a script by the user's own interpreter, which need not have agenttest.

Arguments: the project root, `module:function`, the file that holds the prompt, the file for the returned value.
In a conversation, files beside those say that a turn has begun, that it is answered, and that no more will come.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

BEGUN, ANSWERED, OVER = "begun-", "answered-", "over"
SLOW_START = "slow-start.json"
_SLOW_CPU_SECONDS, _MANY_MODULES = 0.2, 20
_SETTLE = 0.5
"""Seconds that a turn waits for the threads and tasks that it began, whose work is that turn's."""


async def _awaited(pending: Any) -> object:
    return await pending


def _run_once(pending: Any) -> object:
    import asyncio

    return asyncio.run(_awaited(pending))


def _extras(function: Any, task_file: str, conversing: bool) -> dict[str, object]:
    """Outside a conversation, a parameter that has a default keeps it."""
    code = getattr(function, "__code__", None)
    if code and code.co_argcount == 1 and not code.co_kwonlyargcount and not hasattr(function, "__wrapped__"):
        return {}  # spares most agents the import
    import inspect

    try:
        _, *parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return {}
    wanted = [p.name for p in parameters if p.name in ("history", "session") and (conversing or p.default is p.empty)]
    with open(task_file, encoding="utf-8") as file:
        task = json.load(file)
    return {name: task.get(name) for name in wanted}


def _call(
    function: Any, extras: dict[str, object], run: Callable[[Any], object], prompt_file: str, returned_file: str
) -> None:
    with open(prompt_file, encoding="utf-8", newline="") as file:
        prompt = file.read()
    returned = function(prompt, **extras)
    if hasattr(returned, "__await__"):
        returned = run(returned)
    if hasattr(returned, "__next__") or hasattr(returned, "__anext__"):
        sys.exit(f"{sys.argv[0]} returned a generator, so its body never ran. Return the whole output instead.")
    if returned is not None:
        structured = isinstance(returned, (dict, list))
        with open(returned_file, "w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(json.dumps(returned, ensure_ascii=False, default=str) if structured else str(returned))


def _note_slow_start(folder: str, seconds: float, loaded: list[str]) -> None:
    """Only where a library may be the cause: `preload` does not spare the agent's own code."""
    # By the file system, since touching a lazy module would load it.
    roots = [root for root in sys.path if str(root).endswith(("site-packages", "dist-packages"))]
    libraries = {name for name in loaded if "." not in name and any(os.path.isdir(f"{root}/{name}") for root in roots)}
    packages = [package for name in loaded if (package := name.partition(".")[0]) in libraries]
    if len(packages) >= _MANY_MODULES:
        with open(f"{folder}/{SLOW_START}", "w") as file:
            json.dump(
                {"duration_ms": round(seconds * 1000), "library": max(sorted(libraries), key=packages.count)}, file
            )


def main(project: str, target: str, prompt_file: str, returned_file: str) -> None:
    sys.path[0] = project
    if os.path.isdir(source := os.path.join(project, "src")):
        sys.path.append(source)  # last, so that nothing in it hides a library
    sys.dont_write_bytecode = True  # the project is not the agent's to change
    sys.argv = [target]
    folder, task_file = os.path.dirname(prompt_file), os.environ["AGENTTEST_TASK"]
    module, _, attributes = target.partition(":")
    began, cpu, before = time.monotonic(), time.process_time(), set(sys.modules)
    function = importlib.import_module(module)
    if time.process_time() - cpu > _SLOW_CPU_SECONDS:
        own = module.partition(".")[0]
        loaded = [name for name in list(sys.modules) if name not in before and name.partition(".")[0] != own]
        _note_slow_start(folder, time.monotonic() - began, loaded)
    for attribute in attributes.split("."):
        function = getattr(function, attribute)
    if not os.path.exists(f"{folder}/{BEGUN}1"):
        _call(function, _extras(function, task_file, False), _run_once, prompt_file, returned_file)
        return
    import asyncio
    import atexit
    import threading

    loop, turn = asyncio.new_event_loop(), 1  # one for all turns, since a client's connections belong to it
    atexit.register(loop.close)  # left to the garbage collector, it may print a traceback
    while not os.path.exists(f"{folder}/{OVER}"):
        if not os.path.exists(f"{folder}/{BEGUN}{turn}"):
            time.sleep(0.005)
            continue
        extras = _extras(function, task_file, True)
        threads, tasks = set(threading.enumerate()), asyncio.all_tasks(loop)
        _call(function, extras, lambda pending: loop.run_until_complete(_awaited(pending)), prompt_file, returned_file)
        deadline = time.monotonic() + _SETTLE
        while time.monotonic() < deadline and ({*threading.enumerate()} - threads or asyncio.all_tasks(loop) - tasks):
            loop.run_until_complete(asyncio.sleep(0.005))
        sys.stdout.flush()
        sys.stderr.flush()
        open(f"{folder}/{ANSWERED}{turn}", "w").close()
        turn += 1


if __name__ == "__main__":
    main(*sys.argv[1:])
