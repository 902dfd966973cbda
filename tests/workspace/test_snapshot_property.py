"""The snapshot diff against an oracle that reads everything every time, over seeded random file operations."""

import hashlib
import os
import random
import shutil
import stat
import time

import pytest

from agenttest.workspace.changes import changes_between
from agenttest.workspace.snapshot import take_snapshot

NAMES = ["a", "b", "c.txt", ".hidden", "with space", "new\nline", "__pycache__"]


def everything(path, name="."):
    mode = path.lstat().st_mode
    if stat.S_ISREG(mode):
        return {name: (mode, hashlib.sha256(path.read_bytes()).digest())}
    found = {name: (mode, os.readlink(path) if stat.S_ISLNK(mode) else None)}
    for child in path.iterdir() if stat.S_ISDIR(mode) else ():
        found |= everything(child, f"{name}/{child.name}".removeprefix("./"))
    return found


def differences(old, new):
    found = {}
    for path in old.keys() | new.keys():
        if path in old and path in new:
            if old[path] != new[path]:
                found[path] = "modified" if stat.S_IFMT(old[path][0]) == stat.S_IFMT(new[path][0]) else "replaced"
        elif not any(other.startswith(f"{path}/") for other in old.keys() | new.keys()):
            found[path] = "added" if path in new else "deleted"
    return found


def remove(path):
    if path.is_dir() and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def create(root, rng):
    folders = sorted(name for name, (mode, _) in everything(root).items() if stat.S_ISDIR(mode))
    path = root / rng.choice(folders) / rng.choice(NAMES)
    remove(path)
    match rng.choice(["file"] * 4 + ["folder", "folder", "link", "fifo"]):
        case "file":
            path.write_bytes(rng.randbytes(rng.choice([0, 1, 8, 8, 300])))
        case "folder":
            path.mkdir()
        case "link":
            path.symlink_to(rng.choice([*NAMES, "."]))
        case "fifo":
            os.mkfifo(path)


def disturb(root, rng):
    files = sorted(name for name, (mode, _) in everything(root).items() if stat.S_ISREG(mode))
    if not files or rng.random() < 0.25:
        return create(root, rng)
    path, other = root / rng.choice(files), root / rng.choice(files)
    was, data = path.stat(), path.read_bytes()
    match rng.choice(["sly", "sly", "swap", "append", "same", "touch", "chmod", "remove", "rename", "hard link"]):
        case "sly" | "swap" as how:
            if how == "swap":
                path.unlink()
            path.write_bytes(rng.randbytes(len(data)))
            os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
        case "append":
            path.write_bytes(data + b"!")
        case "same":
            path.write_bytes(data)
        case "touch":
            os.utime(path, (0, rng.randrange(2**31)))
        case "chmod":
            path.chmod(rng.choice([0o600, 0o644, 0o755]))
        case "remove":
            remove(path if path.parent == root else rng.choice([path, path.parent]))
        case "rename":
            path.replace(other)
        case "hard link" if path != other:
            other.unlink()
            os.link(path, other)
    return None


@pytest.mark.parametrize("settled", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_the_diff_agrees_with_the_oracle(tmp_path, seed, settled):
    rng = random.Random(seed)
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
