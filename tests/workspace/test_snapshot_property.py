"""The snapshot diff against an oracle that reads everything every time, over seeded random file operations."""

import os
import stat
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.examples import examples
from support.file_operations import create, disturb, everything

from agenttest.workspace.changes import changes_between
from agenttest.workspace.snapshot import take_snapshot


def differences(old, new):
    found = {}
    for path in old.keys() | new.keys():
        if path in old and path in new:
            if old[path] != new[path]:
                found[path] = "modified" if stat.S_IFMT(old[path][0]) == stat.S_IFMT(new[path][0]) else "replaced"
        elif not any(other.startswith(f"{path}/") for other in old.keys() | new.keys()):
            found[path] = "added" if path in new else "deleted"
    return found


@pytest.mark.slow
@pytest.mark.parametrize("settled", [False, True])
@examples(12)
@given(rng=st.randoms(use_true_random=False))
def test_the_diff_agrees_with_the_oracle(tmp_path_factory, settled, rng):
    tmp_path = tmp_path_factory.mktemp("snapshot")
    for _ in range(20):
        create(tmp_path, rng)
    earlier = None
    for _ in range(4):
        if settled:
            time.sleep(0.03)  # only then does a snapshot trust a file's stamp
        old, before = everything(tmp_path), take_snapshot(tmp_path, earlier)
        for _ in range(rng.randint(1, 8)):
            disturb(tmp_path, rng)
            earlier = take_snapshot(tmp_path, before)
            found = [(change.path, change.kind) for change in changes_between(before, earlier)]
            assert found == sorted(differences(old, everything(tmp_path)).items())


@pytest.mark.parametrize("pause", [0] * 5 + [0.03])
def test_an_edit_that_keeps_size_and_mtime_is_seen(tmp_path, pause):
    file = tmp_path / "a"
    file.write_text("one")
    was = file.stat()
    time.sleep(pause)
    before = take_snapshot(tmp_path)
    file.write_text("two")
    os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert [change.path for change in changes_between(before, take_snapshot(tmp_path, before))] == ["a"]
