"""The commits of the repository that `git_init` made in a workspace."""

import os
import zlib
from pathlib import Path

from agenttest.evidence.observation import Unobserved
from agenttest.workspace.build import read_inside


def is_commit(workspace: Path, abbreviation: str) -> bool:
    """Whether a hash names one. The repository is new, so each of its objects is still a file of its own."""
    folder = f".git/objects/{abbreviation[:2]}"
    try:
        names = [name for name in os.listdir(workspace / folder) if name.startswith(abbreviation[2:])]
        objects = [read_inside(workspace, f"{folder}/{name}") or b"" for name in names]
        return any(zlib.decompressobj().decompress(data, len(b"commit ")) == b"commit " for data in objects)
    except (OSError, zlib.error, Unobserved):
        return False
