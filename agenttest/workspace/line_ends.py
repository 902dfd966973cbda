"""Files that have CRLF line ends only through this machine's git settings. A case gets them as they were committed."""

import os
from pathlib import Path

from agenttest.common.vcs import GitError, Repository


def converted_files(repository: Repository | None, root: Path) -> frozenset[str]:
    """Their absolute paths. `root` is the repository's folder."""
    if repository is None or not _checks_out_crlf(repository):
        return frozenset()
    converted = set()
    for line in repository.paths("ls-files", "-z", "--eol", ":/"):
        about, path = line.split("\t", 1)
        is_the_same_everywhere = "eol=" in about or "attr/-text" in about
        if about.split()[:2] == ["i/lf", "w/crlf"] and not is_the_same_everywhere:
            converted.add(os.path.normpath(root / path))
    return frozenset(converted)


def _checks_out_crlf(repository: Repository) -> bool:
    try:
        settings = repository.output("config", "--get-regexp", r"^core\.(autocrlf|eol)$").decode().lower()
    except GitError:  # it fails when neither is set
        return False
    last_values = dict(line.partition(" ")[::2] for line in settings.splitlines())
    return last_values.get("core.autocrlf") in ("true", "yes", "on", "1", "") or last_values.get("core.eol") == "crlf"


def as_committed(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")
