"""A warm keeper: it imports libraries once, and forks to call a `python:` agent. Run by the user's own interpreter.

Arguments: the keeper's, then the project root.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agenttest.agent import function_main, keeper_main
else:
    import function_main
    import keeper_main

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_HARMLESS_READERS = ("sysconfig", "rich", "multiprocessing.process")
"""They keep the user's site folder, a base for paths in tracebacks, and a folder that each case sets anew."""
_own_descriptors: list[int] = []


def _matters() -> bool:
    """Whether the module that is asking could carry the answer into a case's behaviour."""
    frame: Any = sys._getframe(2)
    while frame.f_globals.get("__name__") in ("os", "posixpath", "_collections_abc", "collections.abc"):
        frame = frame.f_back
    return frame.f_globals.get("__name__") not in _HARMLESS_READERS


def _import_and_watch(name: str, varying: set[str]) -> str | None:
    """What the import did that belongs to one case, and so must not be shared by all."""
    seen: list[str] = []
    plain: Any = type(os.environ)
    getcwd = os.getcwd

    class Watched(plain):  # type: ignore[misc]
        def __getitem__(self, key: str) -> Any:
            if key in varying and _matters():
                seen.append(f"reads {key}")
            return super().__getitem__(key)

    def watched_getcwd() -> str:
        if _matters():
            seen.append("reads the working directory")
        return getcwd()

    os.environ.__class__, os.getcwd = Watched, watched_getcwd
    try:
        importlib.import_module(name)
    finally:
        os.environ.__class__, os.getcwd = plain, getcwd
    seen += ["writes to the working directory"] * bool(os.listdir("."))
    seen += ["starts a thread"] * (threading.active_count() > 1)
    return seen[0] if seen else None


def _prepare(request: dict[str, Any]) -> dict[str, Any]:
    if not _own_descriptors:
        _own_descriptors.extend(map(int, os.listdir("/proc/self/fd")))
        _own_descriptors[:] = [fd for fd in _own_descriptors if fd > 2 and os.path.exists(f"/proc/self/fd/{fd}")]
    os.chdir(request["cwd"])
    signal.alarm(request["seconds"])  # should the runner be killed meanwhile
    try:
        for name in request["import"]:
            try:
                if because := name not in sys.modules and _import_and_watch(name, set(request["varying"])):
                    return {"unfit": name, "because": because}
            except BaseException as error:
                return {"unfit": name, "error": f"{type(error).__name__}: {error}"}
    finally:
        signal.alarm(0)
    gc.freeze()  # else each child's collector would copy every page
    return {}


def _fork(request: dict[str, Any], fds: list[int]) -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    if pid := os.fork():
        return pid
    code = 1
    try:
        _become_the_case(request, fds)
        code = _call(*request["argv"][2:])
    finally:
        os._exit(code)


def _become_the_case(request: dict[str, Any], fds: list[int]) -> None:
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    for target, fd in enumerate(fds):
        os.dup2(fd, target)
    for fd in (*fds, *_own_descriptors):
        os.close(fd)
    os.chdir(request["cwd"])
    if "multiprocessing.process" in sys.modules:
        vars(sys.modules["multiprocessing.process"])["ORIGINAL_DIR"] = request["cwd"]
    os.environ.update({name: value for name, value in request["env"].items() if _started_with.get(name) != value})


def _call(project: str, target: str, prompt_file: str, returned_file: str) -> int:
    """Ends as the interpreter would, less the slow tearing down of modules."""
    warm, environment, code = set(sys.modules), dict(os.environ), 0
    try:
        function_main.main(project, target, prompt_file, returned_file)
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        if not isinstance(stop.code, int) and stop.code is not None:
            print(stop.code, file=sys.stderr)
    except BaseException as error:
        code = 1
        sys.excepthook(type(error), error, error.__traceback__)
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    changed = [name for name in {*environment, *os.environ} if environment.get(name) != os.environ.get(name)]
    libraries = [name for name, module in list(sys.modules.items()) if name not in warm and _is_library(module)]
    with suppress(OSError), open(os.path.join(os.path.dirname(prompt_file), "loaded.json"), "w") as file:
        json.dump({"modules": libraries, "variables": changed}, file)
    for name in [name for name in sys.modules if name not in warm and name not in libraries]:
        del sys.modules[name]  # lets the agent's own objects be finalised
    for stream in (*(item for item in gc.get_objects() if issubclass(type(item), io.IOBase)), sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    gc.collect()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    return code & 0xFF


def _is_library(module: object) -> bool:
    file = str(getattr(module, "__dict__", {}).get("__file__"))
    return file.startswith(_libraries)


if __name__ == "__main__":
    del sys.modules["function_main"], sys.modules["keeper_main"]
    __file__ = function_main.__file__  # multiprocessing imports the main module again
    sys.path[0] = sys.argv[-1]
    sys.dont_write_bytecode = True
    _started_with = dict(os.environ)
    _libraries = (f"{_STANDARD_LIBRARY}/", *(f"{path}/" for path in sys.path if path.endswith("-packages")))
    keeper_main.main(_fork, _prepare)
