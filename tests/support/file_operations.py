"""Random file operations, and an oracle that reads everything every time."""

import hashlib
import os
import shutil
import stat

NAMES = ["a", "b", "c.txt", ".hidden", "with space", "new\nline", "__pycache__"]


def everything(path, name="."):
    mode = path.lstat().st_mode
    if stat.S_ISREG(mode):
        return {name: (mode, hashlib.sha256(path.read_bytes()).digest())}
    found = {name: (mode, os.readlink(path) if stat.S_ISLNK(mode) else None)}
    for child in path.iterdir() if stat.S_ISDIR(mode) else ():
        found |= everything(child, f"{name}/{child.name}".removeprefix("./"))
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
