"""Why a tape or a lineage cannot be read."""

import re

from agenttest.errors import TapeError


class NewerTape(TapeError):
    """A later release wrote the file, so this one must neither read nor replace it."""


def mishap(data: bytes) -> str | None:
    """What git or an editor did to a file that cannot be read, where that shows."""
    if re.search(rb"^<{7} ", data, re.MULTILINE):
        return "resolve the merge conflict"
    if data.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, so run `git lfs pull`"
    if data.startswith(b"```"):
        return "remove the Markdown fence"
    if not data.strip():
        return "the file is empty"
    return None
