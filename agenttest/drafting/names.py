"""A drafted case's name, which neither its suite nor a draft that is still running may have."""

import errno
import fcntl
import re
from collections.abc import Iterable
from pathlib import Path

from agenttest.common.files import sha256_of_value
from agenttest.common.project import Project, file_name, shown_path
from agenttest.errors import UsageError

_NAME_WORDS = 5
_NAME_CHARACTERS = 40


class CaseNames:
    """A claim lasts as long as this object. It is a lock on one byte of a file, so a killed draft leaves none."""

    def __init__(self, project: Project, suite: Path, taken: Iterable[str]) -> None:
        self._suite = suite
        self._taken = set(map(_as_file_name, taken))
        self._claims = (project.state_folder() / "drafts.lock").open("ab")

    def claim(self, given: str | None, prompt: str) -> str:
        """The given name, or without one, the prompt's first words."""
        if given:
            if not self._try_to_claim(given):
                raise UsageError(f"{shown_path(self._suite)} already has a case named '{given}'. Give another --name.")
            return given
        words = re.findall(r"\w+", prompt.lower())[:_NAME_WORDS]
        stem = "_".join(words)[:_NAME_CHARACTERS] or "case"
        name = stem
        number = 1
        while not self._try_to_claim(name):
            number += 1
            name = f"{stem}_{number}"
        return name

    def _try_to_claim(self, name: str) -> bool:
        if _as_file_name(name) in self._taken:
            return False
        digest = sha256_of_value([str(self._suite.resolve()), _as_file_name(name)])
        try:
            fcntl.lockf(self._claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(digest[:7], 16))
        except OSError as error:
            return error.errno not in (errno.EACCES, errno.EAGAIN)  # any other means a file system without locks
        return True


def _as_file_name(name: str) -> str:
    """Two cases that agree in this would share their files."""
    return file_name(name).casefold()
