"""A warm supervisor: it imports libraries once, and forks to call a `python:` agent. Run by the user's own interpreter.

Arguments: the supervisor's, then the project root. It must run on Python 3.9.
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
    from typing import TypedDict

    from agenttest.agent import function_main
    from agenttest.process import supervisor_main

    class ImportRequest(TypedDict):
        modules: list[str]
        varying: list[str]
        """The variables whose values differ from case to case."""
        cwd: str
        seconds: int

    class ImportReply(TypedDict, total=False):
        """It is empty if all were imported. Otherwise it names the first that was not, and this process is spoilt."""

        unfit: str
        because: str
        """What importing it did that belongs to one case."""
        error: str
        """What importing it raised."""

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
_GO_BETWEENS = ("os", "posixpath", "genericpath", "_collections_abc", "collections.abc")
"""They read on their callers' behalf."""
_PATH_READERS = ((builtins, "open"), (io, "open"), (os, "getcwd"), (os, "stat"), (os, "listdir"), (os, "scandir"))
_OUTPUT_LOST = 120
"""The exit code of an interpreter that cannot flush its output."""
_RARELY = 1_000_003
"""A threshold for the garbage collector that no library would choose."""
_SUPERVISOR_SIGNALS = (signal.SIGCHLD, signal.SIGTERM)
_own_descriptors: list[int] = []


def _matters() -> bool:
    """Whether the module that is asking could carry the answer into a case's behaviour."""
    frame: Any = sys._getframe(2)
    while frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    return frame.f_globals.get("__name__") not in _HARMLESS_READERS


def _is_relative(path: object) -> bool:
    if not isinstance(path, (str, bytes, os.PathLike)):
        return False
    return not os.fsdecode(path).startswith(("/", "<"))  # the second is no file, as in <string>


class _PathReader:
    """Stands in for a function. A library may keep it, so it compares as that function and never becomes a method."""

    def __init__(self, function: Any, seen: list[str]) -> None:
        self._function = function
        self._seen = seen

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        path = args[0] if args else keywords.get("file", keywords.get("path", "."))
        if keywords.get("dir_fd") is None and _is_relative(path) and _matters():
            self._seen.append("reads the working directory")
        return self._function(*args, **keywords)

    def __eq__(self, other: object) -> bool:
        return bool(self._function == other)

    def __hash__(self) -> int:
        return hash(self._function)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_function"), name)


def _descriptors() -> list[int]:
    """The open descriptors, less the standard three and the one that listed them."""
    listed = map(int, os.listdir("/proc/self/fd"))
    return [fd for fd in listed if fd > 2 and os.path.exists(f"/proc/self/fd/{fd}")]


def _has_children() -> bool:
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return True
    return False


def _signal_handlers() -> list[object]:
    return [signal.getsignal(number) for number in _SUPERVISOR_SIGNALS]


def _import_and_watch(name: str, varying: set[str]) -> str | None:
    """Import a module, and say what that did which belongs to one case, and so must not be shared by all."""
    handlers = _signal_handlers()
    reads = _import_noting_reads(name, varying)
    _flush_output()
    if reads:
        return reads[0]
    if os.listdir("."):
        return "writes to the working directory"
    if threading.active_count() > 1:
        return "starts a thread"
    if _has_children():
        return "starts a process"
    if os.fstat(1).st_size:
        return "prints"
    if _descriptors() != _own_descriptors:
        return "keeps a file open"
    if _signal_handlers() != handlers:
        return "handles a signal"
    return None


def _import_noting_reads(name: str, varying: set[str]) -> list[str]:
    """Import a module, and list its reads of the working directory and of the variables that vary."""
    seen: list[str] = []
    plain: Any = type(os.environ)
    readers = [(module, attribute, getattr(module, attribute)) for module, attribute in _PATH_READERS]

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
    return seen


def _flush_output() -> bool:
    """Returns False if some of the output was lost."""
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
    """Give this process the streams and the signal handlers that a new interpreter would have in a case."""
    reader, writer = os.pipe()
    _remake_stream("stdin", 0, reader)
    _remake_stream("stdout", 1, writer)
    _remake_stream("stderr", 2, writer)
    printed = os.open("printed", os.O_WRONLY | os.O_CREAT | os.O_EXCL)  # its size shows whether an import prints
    os.unlink("printed")
    os.dup2(printed, 1)
    for fd in (reader, writer, printed):
        os.close(fd)
    # The runner may have been started deaf to these.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def _remake_stream(name: str, fd: int, pipe: int) -> None:
    """A stream remembers whether it could seek when it was made, and a case's streams are pipes."""
    old = getattr(sys, f"__{name}__")
    settings = {key: getattr(old, key) for key in ("encoding", "errors", "line_buffering", "write_through")}
    buffering = -1 if hasattr(old.buffer, "raw") else 0
    null = os.dup(fd)
    os.dup2(pipe, fd)
    buffer: Any = os.fdopen(fd, old.buffer.mode, buffering, closefd=False)
    getattr(buffer, "raw", buffer).name = old.name
    new: Any = io.TextIOWrapper(buffer, newline="\n", **settings)
    new.mode = old.mode
    setattr(sys, name, new)
    setattr(sys, f"__{name}__", new)
    os.dup2(null, fd)
    os.close(null)


def _prepare(request: ImportRequest) -> ImportReply:
    if not _own_descriptors:
        _own_descriptors.extend(_descriptors())
    os.chdir(request["cwd"])
    signal.alarm(request["seconds"])  # should the runner be killed meanwhile
    usual = gc.get_threshold()
    gc.set_threshold(_RARELY)  # importing makes many objects and little garbage
    try:
        return _import_each(request["modules"], set(request["varying"]))
    finally:
        signal.alarm(0)
        gc.freeze()  # else each child's collector would copy every page
        if gc.get_threshold()[0] == _RARELY:  # else a library has chosen its own
            gc.set_threshold(*usual)


def _import_each(modules: list[str], varying: set[str]) -> ImportReply:
    for name in modules:
        if name in sys.modules:
            continue
        try:
            because = _import_and_watch(name, varying)
        except BaseException as error:
            return {"unfit": name, "error": f"{type(error).__name__}: {error}"}
        if because:
            return {"unfit": name, "because": because}
    return {}


def _fork(request: supervisor_main.StartRequest, fds: list[int]) -> int:
    """Run a case in a child. Its `argv` is the one that would run function_main.py in a new interpreter."""
    pid = os.fork()
    if pid:
        return pid
    code = 1
    try:
        _become_the_case(request, fds)
        code = _run_case(*request["argv"][2:])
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
    for name, value in request["env"].items():
        if _started_with.get(name) != value:  # else what a library has set there stays
            os.environ[name] = value


def _run_case(project: str, target: str, prompt_file: str, returned_file: str) -> int:
    """Call the agent, and end as the interpreter would, less the slow tearing down of modules."""
    warm = set(sys.modules)
    environment = dict(os.environ)
    code = 0
    interrupted = False
    try:
        function_main.main(project, target, prompt_file, returned_file)
    except SystemExit as stop:
        code = _handle_exit(stop)
    except BaseException as error:
        code = 1
        interrupted = isinstance(error, KeyboardInterrupt)
        sys.excepthook(type(error), error, error.__traceback__)
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    is_output_whole = _flush_output()

    variables = _variables_changed_since(environment)
    libraries = [name for name, module in list(sys.modules.items()) if name not in warm and _is_library(module)]
    with suppress(OSError), open(os.path.join(os.path.dirname(prompt_file), "loaded.json"), "w") as file:
        json.dump({"modules": libraries, "variables": variables}, file)

    _finalise_all_but(warm.union(libraries))
    if interrupted:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
    if not is_output_whole:
        return _OUTPUT_LOST
    return code & 0xFF


def _handle_exit(stop: SystemExit) -> int:
    """Give the exit code as the interpreter does, which prints a value that is no number."""
    if stop.code is None:
        return 0
    if isinstance(stop.code, int):
        return stop.code
    print(stop.code, file=sys.stderr)
    return 1


def _variables_changed_since(before: dict[str, str]) -> list[str]:
    return [name for name in {*before, *os.environ} if before.get(name) != os.environ.get(name)]


def _finalise_all_but(kept: set[str]) -> None:
    """Let the objects of the agent's own modules be finalised, and flush the files that are left open."""
    for name in list(sys.modules):
        if name not in kept:
            del sys.modules[name]
    for stream in (item for item in gc.get_objects() if issubclass(type(item), io.IOBase)):
        with suppress(Exception):
            stream.flush()
    gc.collect()
    _flush_output()


def _is_library(module: object) -> bool:
    file = str(getattr(module, "__dict__", {}).get("__file__"))
    return file.startswith(_library_folders)


if __name__ == "__main__":
    del sys.modules["function_main"], sys.modules["supervisor_main"]
    __file__ = function_main.__file__  # multiprocessing imports the main module again
    sys.path[0] = sys.argv[-1]
    sys.dont_write_bytecode = True
    _started_with = dict(os.environ)
    _site_folders = [f"{path}/" for path in sys.path if path.endswith("-packages")]
    _library_folders = (f"{_STANDARD_LIBRARY}/", *_site_folders)
    _start_as_a_case_would()
    supervisor_main.main(_fork, _prepare)
