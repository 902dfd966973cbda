"""What an agent needs in order to start. The sandbox shows it, and reading it is never out of scope."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PARTS_OF_A_PREFIX = ("bin", "lib", "lib64", "libexec")
_WHOLE_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta")
_MOST_LINKS = 20


def interpreter_of(program: str, search_path: str) -> str | None:
    """The program that a script's first line names, looked up on PATH if it says `env`."""
    with suppress(OSError), open(program, "rb") as file:
        line = file.readline(256)
        words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
        if words and os.path.basename(words[0]) == "env":
            named = next((word for word in words[1:] if not word.startswith("-") and "=" not in word), "")
            return shutil.which(named, path=search_path)
        return next(iter(words), None)
    return None


def installation_of(program: str, search_path: str) -> Iterator[Path]:
    """The files and folders of a program, of each link on the way to it, and of its interpreter."""
    for start in filter(None, (program, interpreter_of(program, search_path))):
        path = Path(start)
        for _ in range(_MOST_LINKS):
            yield path
            yield from _around(path)
            if not path.is_symlink():
                break
            path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))


def _around(program: Path) -> Iterator[Path]:
    prefix = program.parent.parent
    if modules := [parent for parent in program.parents if parent.name == "node_modules"]:
        yield modules[-1]
    elif program.parent.name == "shims":  # pyenv and its kin
        yield prefix
    elif program.parent.name == "bin":
        # A prefix such as ~/.local also holds the user's data.
        whole = any((prefix / mark).exists() for mark in _WHOLE_PREFIX_MARKS)
        yield from [prefix] if whole else (prefix / part for part in PARTS_OF_A_PREFIX)
        with suppress(OSError):
            for line in (prefix / "pyvenv.cfg").read_text().splitlines():
                key, _, value = map(str.strip, line.partition("="))
                if key == "home":  # the base interpreter, when the environment holds a copy and not a link
                    yield from (Path(value).parent / part for part in PARTS_OF_A_PREFIX)
