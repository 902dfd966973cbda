"""The state of every path below a folder. No link is followed and nothing but a regular file is opened."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from agenttest.common import limits
from agenttest.common.files import sha256
from agenttest.workspace.git_index import staged_digest

ROOT = "."
UNREADABLE = "unreadable"
GIT_INDEX = re.compile(r"(.*/)?\.git/((modules|worktrees)/.+/)?index")
_MOST_LINKS = 40
_KEPT_BYTES = 16 * limits.MB
_CLOCK_TICK_NS = 25_000_000
_COARSE_CLOCK_TICK_NS = 2_100_000_000


class Entry(NamedTuple):
    mode: int
    """With the kind of file."""
    content: str
    """A file's sha256, a link's target, or UNREADABLE."""
    stamp: tuple[int, ...] | None = None
    """A file's size, mtime, ctime and inode, where a later change is sure to alter one of them. Else the mtime."""


class Snapshot(Struct):
    root: Path
    entries: dict[str, Entry] = field(default_factory=dict)
    texts: dict[str, bytes] = field(default_factory=dict)
    """The contents of small files, as far as a fixed allowance goes, to show in diffs."""

    def resolve(self, path: str) -> str | None:
        """The regular file that a path leads to by these entries' links, unless that is outside the folder."""
        top, here, hops = f"{self.root}/", "/", 0
        steps = os.path.join(top, path).split("/")[::-1]
        while steps and hops < _MOST_LINKS:
            here = os.path.normpath(os.path.join(here, steps.pop()))
            entry = self.entries.get(here.removeprefix(top))
            if entry and stat.S_ISLNK(entry.mode):
                steps += entry.content.split("/")[::-1]
                here, hops = "/" if entry.content.startswith("/") else os.path.dirname(here), hops + 1
            elif entry and stat.S_ISREG(entry.mode) and not steps:
                return here.removeprefix(top)
        return None


def take_snapshot(
    root: Path, earlier: Snapshot | None = None, skip: Callable[[str], bool] | None = None, last: bool = False
) -> Snapshot:
    """With `earlier`, only files whose stamp has changed since are read. No contents are compared to a `last` one's."""
    snapshot = _Walk(root, earlier, last).run(skip)
    if earlier:
        kept = (path for path in earlier.texts if snapshot.entries.get(path) is earlier.entries[path])
        snapshot.texts |= {path: earlier.texts[path] for path in kept}
    return snapshot


def amend_snapshot(known: Snapshot, root: Path, paths: Iterable[str]) -> Snapshot:
    """Of a folder in which only these paths, and the folders above them, have been touched since `known`."""
    touched = {ROOT}
    for path in paths:
        while path and path not in touched:
            touched.add(path)
            path = path.rpartition("/")[0]
    fresh = take_snapshot(root, skip=lambda path: path not in touched)
    return Snapshot(root, known.entries | fresh.entries, fresh.texts)


def let_stamps_settle() -> None:
    """After writing files, so that a snapshot can trust their stamps."""
    time.sleep(_CLOCK_TICK_NS * 1.2 / 1e9)


def is_settled(status: os.stat_result, now_ns: int) -> bool:
    """A second write within one tick of the file system's clock would leave the stamp as it is."""
    tick = _CLOCK_TICK_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_CLOCK_TICK_NS
    return status.st_ctime_ns < now_ns - tick


def stamp_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@cache
def _in_memory() -> dict[int, bool]:
    """Each tmpfs device, and whether it keeps access times."""
    devices: dict[int, bool] = {}
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        for line in mounts:
            if b" - tmpfs " in line:
                _, _, numbers, _, _, options, *_ = line.split()
                device = os.makedev(*map(int, numbers.split(b":")))
                devices[device] = devices.get(device, True) and b"noatime" not in options
    return devices


class _Walk:
    def __init__(self, root: Path, earlier: Snapshot | None, last: bool) -> None:
        self.snapshot, self.last = Snapshot(root), last
        self.known = earlier.entries if earlier else {}
        self.allowance, self.in_memory = _KEPT_BYTES, _in_memory()
        self.started = time.time_ns()

    def run(self, skip: Callable[[str], bool] | None) -> Snapshot:
        entries, base = self.snapshot.entries, f"{self.snapshot.root}/"
        pending = [ROOT]
        while pending:
            path = pending.pop()
            if skip and skip(path):
                continue
            full = base[:-1] if path == ROOT else base + path
            try:
                status = os.lstat(full)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                entries[path] = Entry(0, UNREADABLE)
                continue
            try:
                if stat.S_ISREG(status.st_mode):
                    entries[path] = self._file(path, full, status)
                elif stat.S_ISDIR(status.st_mode):
                    names = os.listdir(full)
                    pending += names if path == ROOT else [f"{path}/{name}" for name in names]
                    entries[path] = Entry(status.st_mode, "", (status.st_mtime_ns,))
                else:
                    target = os.readlink(full) if stat.S_ISLNK(status.st_mode) else ""
                    entries[path] = Entry(status.st_mode, target, (status.st_mtime_ns,))
            except OSError:
                # With no content to compare, any write must show: ctime moves with each one.
                entries[path] = Entry(status.st_mode, f"{UNREADABLE} {status.st_ctime_ns}")
        return self.snapshot

    def _file(self, path: str, full: str, status: os.stat_result) -> Entry:
        stamp, known = stamp_of(status), self.known.get(path)
        in_memory = status.st_dev in self.in_memory
        if in_memory:  # there, a write through mmap moves no time but the access time, and only one that is behind
            stamp += (status.st_atime_ns,)
        if known and known.stamp == stamp and known.mode == status.st_mode:
            return known
        settled = is_settled(status, self.started)
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        if in_memory:
            settled = settled and self.in_memory[status.st_dev] and status.st_atime_ns <= status.st_ctime_ns
            flags |= getattr(os, "O_NOATIME", 0) if status.st_uid == os.geteuid() else 0
        return Entry(status.st_mode, self._content(path, full, status.st_size, flags), stamp if settled else None)

    def _content(self, path: str, full: str, size: int, flags: int) -> str:
        if self.last and path not in self.known and size > limits.CHECKED_FILE_BYTES:
            return f"{size} bytes"  # new, so a change whatever it holds; a sparse file could take hours to hash
        with open(os.open(full, flags), "rb", buffering=0) as file:
            if size <= limits.CHECKED_FILE_BYTES and GIT_INDEX.fullmatch(path):
                data = file.readall()
                return staged_digest(data) or sha256(data)
            if size > limits.DIFFED_FILE_BYTES:
                return hashlib.file_digest(file, "sha256").hexdigest()
            data = file.readall()
        if len(data) <= self.allowance:
            self.allowance -= len(data)
            self.snapshot.texts[path] = data
        return sha256(data)
