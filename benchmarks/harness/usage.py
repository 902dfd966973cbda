"""Sampling what a running process holds, from /proc."""

import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

_PERIOD = 0.01
_COUNT_EVERY = 10
"""Counting takes many more reads than memory does, and the sampler shares the cores."""


class Peaks:
    def __init__(self) -> None:
        self.megabytes, self.descriptors, self.processes = 0.0, 0, 0
        self.in_forks = 0.0
        """The megabytes that its forks do not share with it."""
        self.cpu_seconds = 0.0
        """Of the process itself, without its children."""

    def watch(self, process: subprocess.Popen[bytes]) -> None:
        proc, turn = Path(f"/proc/{process.pid}"), 0
        while process.poll() is None:
            with suppress(OSError):
                # Not wait4's ru_maxrss: that starts from the size of the process which forked it.
                if peak := re.search(r"VmHWM:\s*(\d+)", (proc / "status").read_text()):
                    self.megabytes = max(self.megabytes, int(peak[1]) * 1024 / 1e6)
                user, system = (proc / "stat").read_text().rpartition(")")[2].split()[11:13]
                self.cpu_seconds = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
                if turn % _COUNT_EVERY == 0:
                    forks = [child for child in _children(proc) if _command(child) == _command(proc)]
                    self.in_forks = max(self.in_forks, sum(map(_private_megabytes, forks)))
                    self.descriptors = max(self.descriptors, *(len(os.listdir(p / "fd")) for p in (proc, *forks)))
                    self.processes = max(self.processes, _descendants(proc))
            turn += 1
            time.sleep(_PERIOD)


def _command(proc: Path) -> bytes:
    return (proc / "cmdline").read_bytes()


def _private_megabytes(proc: Path) -> float:
    return sum(map(int, re.findall(r"Private_\w+:\s*(\d+)", (proc / "smaps_rollup").read_text()))) * 1024 / 1e6


def _children(proc: Path) -> list[Path]:
    pids: list[str] = []
    with suppress(OSError):
        for task in (proc / "task").iterdir():
            with suppress(OSError):
                pids += (task / "children").read_text().split()
    return [proc.with_name(pid) for pid in pids]


def _descendants(proc: Path) -> int:
    return sum(1 + _descendants(child) for child in _children(proc))
