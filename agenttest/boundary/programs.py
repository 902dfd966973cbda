"""What an agent needs in order to start. The sandbox shows it, and reading it is never out of scope."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PARTS_OF_A_PREFIX = ("bin", "lib", "lib64", "libexec")
_WHOLE_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta")
_MOST_LINKS = 20
_LONGEST_SHEBANG = 256


def interpreter_of(program: str, search_path: str) -> str | None:
    """The program that a script's first line names, looked up on PATH if it says `env`."""
    try:
        with open(program, "rb") as file:
            line = file.readline(_LONGEST_SHEBANG)
    except OSError:
        return None
    if not line.startswith(b"#!"):
        return None
    words = os.fsdecode(line.removeprefix(b"#!")).split()
    if not words:
        return None
    if os.path.basename(words[0]) != "env":
        return words[0]
    for word in words[1:]:
        if not word.startswith("-") and "=" not in word:  # neither an option of env nor a variable
            return shutil.which(word, path=search_path)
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


def _around(program: Path) -> list[Path]:
    """The folders that were installed with a program, as far as its place tells."""
    for folder in reversed(program.parents):
        if folder.name == "node_modules":
            return [folder]
    prefix = program.parent.parent
    if program.parent.name == "shims":  # pyenv and its kin
        return [prefix]
    if program.parent.name != "bin":
        return []
    if any((prefix / mark).exists() for mark in _WHOLE_PREFIX_MARKS):
        return [prefix, *_base_interpreter(prefix)]
    return _parts_of(prefix)  # a prefix such as ~/.local also holds the user's data


def _parts_of(prefix: Path) -> list[Path]:
    return [prefix / part for part in PARTS_OF_A_PREFIX]


def _base_interpreter(environment: Path) -> Iterator[Path]:
    """A virtual environment that holds a copy of Python, and not a link, names the original in its settings."""
    with suppress(OSError):
        for line in (environment / "pyvenv.cfg").read_text().splitlines():
            key, _, value = line.partition("=")
            if key.strip() == "home":
                yield from _parts_of(Path(value.strip()).parent)
