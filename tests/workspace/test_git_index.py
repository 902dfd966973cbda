"""In every format of git's index, a refresh is no change and staging is."""

import os

import pytest

from agenttest.workspace.changes import changes_between
from agenttest.workspace.git_index import staged_digest
from agenttest.workspace.snapshot import take_snapshot

# Lengths that need each amount of padding, and a long name for version 4 to drop more than 127 bytes of.
NAMES = [*("f" * length for length in range(1, 9)), "deep/" + "n" * 200, "z"]


@pytest.fixture(params=[(kind, version) for kind in ("sha1", "sha256") for version in (2, 3, 4)], ids=str)
def index(request, project):
    algorithm, version = request.param
    project.git("init", "-q", f"--object-format={algorithm}")
    for name in NAMES:
        project.write(name, name)
    project.git("add", "-A")
    if version > 2:  # git writes version 3 only when an entry has extended flags
        project.git("update-index", "--skip-worktree", "ff")
    project.git("update-index", "--index-version", str(version))
    path = project.root / ".git/index"
    assert path.read_bytes()[7] == version
    return path


def refresh(project):
    for name in NAMES:
        os.utime(project.root / name, (1e9, 1e9))
    project.git("status")


def test_a_refresh_is_no_change(project, index):
    data, before = index.read_bytes(), take_snapshot(project.root)
    refresh(project)
    assert index.read_bytes() != data
    assert changes_between(before, take_snapshot(project.root, before)) == []


def test_staging_is_a_change(project, index):
    project.write("z", "edited")
    project.write("new", "")
    for command in (
        "add z",
        "add -N new",
        "update-index --chmod=+x z",
        "update-index --assume-unchanged z",
        "rm --cached f",
    ):
        before = take_snapshot(project.root)
        project.git(*command.split())
        changes = changes_between(before, take_snapshot(project.root, before))
        assert ".git/index" in [change.path for change in changes], command


def test_an_index_without_a_checksum_reads_the_same(project, index):
    size = 32 if project.git("rev-parse", "--show-object-format") == "sha256" else 20
    data = index.read_bytes()
    assert staged_digest(data[:-size] + bytes(size)) == staged_digest(data) is not None


def test_a_damaged_index_has_no_digest(index):
    data = index.read_bytes()
    for damaged in (b"", b"DIRC", data[:-1], data[:20] + bytes([data[20] ^ 1]) + data[21:]):
        assert staged_digest(damaged) is None
