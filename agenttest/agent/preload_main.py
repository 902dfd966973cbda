"""A warm supervisor: it imports libraries once, and forks to call a `python:` agent. Run by the user's own interpreter.

Arguments: the supervisor's, then the project root.
"""

from __future__ import annotations

import atexit
import builtins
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
    from agenttest.agent import function_main
    from agenttest.process import supervisor_main
else:
    # The user's interpreter need not have agenttest, so both scripts are imported from their folders.
    import function_main

    sys.path.insert(0, os.path.join(os.path.dirname(os.path.dirname(__file__)), "process"))
    import supervisor_main

    del sys.path[0]

try:
    import ctypes

    _libc: Any = ctypes.CDLL(None)
except (ImportError, OSError):
    _libc = None

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_HARMLESS_READERS = ("sysconfig", "rich", "multiprocessing.process")
"""They keep the user's site folder, a base for paths in tracebacks, and a folder that each case sets anew."""
_PATH_READERS = ((builtins, "open"), (io, "open"), *((os, name) for name in ("getcwd", "stat", "listdir", "scandir")))
_OUTPUT_LOST = 120
_RARELY = 1_000_003
_SUPERVISOR_SIGNALS = (signal.SIGCHLD, signal.SIGTERM)
_own_descriptors: list[int] = []


def _matters() -> bool:
    """Whether the module that is asking could carry the answer into a case's behaviour."""
    frame: Any = sys._getframe(2)
    while frame.f_globals.get("__name__") in ("os", "posixpath", "genericpath", "_collections_abc", "collections.abc"):
        frame = frame.f_back
    return frame.f_globals.get("__name__") not in _HARMLESS_READERS


class _PathReader:
    """Stands in for a function. A library may keep it, so it compares as that function and never becomes a method."""

    def __init__(self, function: Any, seen: list[str]) -> None:
        self._function, self._seen = function, seen

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        path = args[0] if args else keywords.get("file", keywords.get("path", "."))
        named = isinstance(path, (str, bytes, os.PathLike)) and keywords.get("dir_fd") is None
        if named and not os.fsdecode(path).startswith(("/", "<")) and _matters():
            self._seen.append("reads the working directory")
        return self._function(*args, **keywords)

    def __eq__(self, other: object) -> bool:
        return bool(self._function == other)

    def __hash__(self) -> int:
        return hash(self._function)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_function"), name)


def _descriptors() -> list[int]:
    return [fd for fd in map(int, os.listdir("/proc/self/fd")) if fd > 2 and os.path.exists(f"/proc/self/fd/{fd}")]


def _has_children() -> bool:
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return True
    return False


def _import_and_watch(name: str, varying: set[str]) -> str | None:
    """What the import did that belongs to one case, and so must not be shared by all."""
    seen: list[str] = []
    plain: Any = type(os.environ)
    readers = [(module, attribute, getattr(module, attribute)) for module, attribute in _PATH_READERS]
    handlers = list(map(signal.getsignal, _SUPERVISOR_SIGNALS))

    class Watched(plain):  # type: ignore[misc]
        def __getitem__(self, key: str) -> Any:
            if key in varying and _matters():
                seen.append(f"reads {key}")
            return super().__getitem__(key)

    os.environ.__class__ = Watched
    for module, attribute, function in readers:
        setattr(module, attribute, _PathReader(function, seen))
    try:
        importlib.import_module(name)
    finally:
        os.environ.__class__ = plain
        for module, attribute, function in readers:
            if isinstance(getattr(module, attribute), _PathReader):  # else the library has put its own there
                setattr(module, attribute, function)
    _flush_output()
    seen += ["writes to the working directory"] * bool(os.listdir("."))
    seen += ["starts a thread"] * (threading.active_count() > 1)
    seen += ["starts a process"] * _has_children()
    seen += ["prints"] * bool(os.fstat(1).st_size)
    seen += ["keeps a file open"] * (_descriptors() != _own_descriptors)
    seen += ["handles a signal"] * (list(map(signal.getsignal, _SUPERVISOR_SIGNALS)) != handlers)
    return seen[0] if seen else None


def _flush_output() -> bool:
    """False if some of it was lost."""
    whole = True
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        except Exception:
            whole = False
    if _libc:
        _libc.fflush(None)
    return whole


def _start_as_a_case_would() -> None:
    """A stream remembers whether it could seek when it was made, and a case's streams are pipes."""
    reader, writer = os.pipe()
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        old, null = getattr(sys, f"__{name}__"), os.dup(fd)
        settings = {key: getattr(old, key) for key in ("encoding", "errors", "line_buffering", "write_through")}
        os.dup2(writer if fd else reader, fd)
        buffer: Any = os.fdopen(fd, old.buffer.mode, -1 if hasattr(old.buffer, "raw") else 0, closefd=False)
        getattr(buffer, "raw", buffer).name = old.name
        new: Any = io.TextIOWrapper(buffer, newline="\n", **settings)
        new.mode = old.mode
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
        os.dup2(null, fd)
        os.close(null)
    printed = os.open("printed", os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    os.unlink("printed")
    os.dup2(printed, 1)
    for fd in (reader, writer, printed):
        os.close(fd)
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):  # the runner may have been started deaf to them
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)


def _prepare(request: dict[str, Any]) -> dict[str, Any]:
    if not _own_descriptors:
        _own_descriptors.extend(_descriptors())
    os.chdir(request["cwd"])
    signal.alarm(request["seconds"])  # should the runner be killed meanwhile
    usual = gc.get_threshold()
    gc.set_threshold(_RARELY)  # importing makes many objects and little garbage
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
        if gc.get_threshold()[0] == _RARELY:  # else a library has chosen its own
            gc.set_threshold(*usual)
    return {}


def _fork(request: supervisor_main.StartRequest, fds: list[int]) -> int:
    if pid := os.fork():
        return pid
    code = 1
    try:
        _become_the_case(request, fds)
        code = _call(*request["argv"][2:])
    finally:
        os._exit(code)


def _become_the_case(request: supervisor_main.StartRequest, fds: list[int]) -> None:
    os.setpgid(0, 0)
    signal.set_wakeup_fd(-1)
    for number in _SUPERVISOR_SIGNALS:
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
    interrupted = False
    try:
        function_main.main(project, target, prompt_file, returned_file)
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        if not isinstance(stop.code, int) and stop.code is not None:
            print(stop.code, file=sys.stderr)
    except BaseException as error:
        code, interrupted = 1, isinstance(error, KeyboardInterrupt)
        sys.excepthook(type(error), error, error.__traceback__)
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    whole = _flush_output()
    changed = [name for name in {*environment, *os.environ} if environment.get(name) != os.environ.get(name)]
    libraries = [name for name, module in list(sys.modules.items()) if name not in warm and _is_library(module)]
    with suppress(OSError), open(os.path.join(os.path.dirname(prompt_file), "loaded.json"), "w") as file:
        json.dump({"modules": libraries, "variables": changed}, file)
    for name in [name for name in sys.modules if name not in warm and name not in libraries]:
        del sys.modules[name]  # lets the agent's own objects be finalised
    for stream in (item for item in gc.get_objects() if issubclass(type(item), io.IOBase)):
        with suppress(Exception):
            stream.flush()
    gc.collect()
    _flush_output()
    if interrupted:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
    return code & 0xFF if whole else _OUTPUT_LOST


def _is_library(module: object) -> bool:
    file = str(getattr(module, "__dict__", {}).get("__file__"))
    return file.startswith(_libraries)


if __name__ == "__main__":
    del sys.modules["function_main"], sys.modules["supervisor_main"]
    __file__ = function_main.__file__  # multiprocessing imports the main module again
    sys.path[0] = sys.argv[-1]
    sys.dont_write_bytecode = True
    _started_with = dict(os.environ)
    _libraries = (f"{_STANDARD_LIBRARY}/", *(f"{path}/" for path in sys.path if path.endswith("-packages")))
    _start_as_a_case_would()
    supervisor_main.main(_fork, _prepare)
