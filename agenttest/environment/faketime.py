"""libfaketime, which shifts the clock of a program that it is preloaded into, made fit for agents."""

import glob
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from msgspec import Struct

from agenttest.errors import SetupError

_NAME = "libfaketimeMT.so.1"
_PREFIXES = ("/usr", "/usr/local")
_SETTINGS = {
    "FAKETIME_DONT_FAKE_MONOTONIC": "1",  # timeouts are measured on it, and the kernel would wait for a faked one
    "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # it makes timed waits end early
    "FAKETIME_NO_CACHE": "1",  # a fork of a warm process gets its own offset
    "FAKETIME_DISABLE_SHM": "1",
    "NO_FAKE_STAT": "1",  # only some programs would see shifted times of files
}
_LEFT_TO_LIBC = (b"clock_nanosleep", b"utime", b"utimes", b"utimensat", b"futimens")
"""In version 0.9.10 the first breaks Python's `time.sleep`. The others would give files a mix of both clocks."""
_TRIAL_SECONDS = 1000 * 86400
_TRIAL = "import time; time.sleep(0.001); print(time.time())"


class Faketime(Struct, frozen=True):
    library: Path
    runners_lead: float = 0
    """How far the runner's clock is ahead of the system's, as when the runner is itself under libfaketime."""

    @classmethod
    def install(cls, folder: Path) -> "Faketime":
        """Put a copy of the system's library in the folder, and try it. Raises SetupError with the remedy."""
        library = folder / _NAME
        library.write_bytes(_adapted(_find().read_bytes()))
        before = time.time()
        system_time = cls(library)._time_in_a_trial() - _TRIAL_SECONDS
        if before - 1 <= system_time <= time.time() + 1:
            return cls(library)
        return cls(library, time.time() - system_time)

    def variables(self, lead: float) -> dict[str, str]:
        """They put a program's clock this many seconds ahead of the runner's."""
        # Whole seconds, since a fraction is read in the program's locale.
        return {"LD_PRELOAD": str(self.library), "FAKETIME": f"{round(lead + self.runners_lead):+d}", **_SETTINGS}

    def _time_in_a_trial(self) -> float:
        argv = [sys.executable, "-I", "-S", "-c", _TRIAL]
        ran = subprocess.run(argv, env=self.variables(_TRIAL_SECONDS), capture_output=True, text=True, check=False)
        if ran.returncode or ran.stderr:  # the loader only complains of a library that it cannot use
            raise SetupError(
                f"`clock: recorded` cannot use libfaketime here: {' '.join(ran.stderr.split())[-300:]}\n"
                "Set TMPDIR to a folder that allows programs to run and has no space in its name, or remove that key"
            )
        return float(ran.stdout)


def _find() -> Path:
    if sys.platform != "linux":
        raise SetupError("`clock: recorded` needs Linux. Replay in a container, or remove that key")
    prefixes = list(_PREFIXES)
    if program := shutil.which("faketime"):
        prefixes.insert(0, str(Path(program).resolve().parents[1]))
    for prefix in prefixes:
        for folder in (f"lib/{os.uname().machine}-*", "lib64", "lib"):
            if found := glob.glob(f"{glob.escape(prefix)}/{folder}/*faketime/{_NAME}"):
                return Path(found[0])
    raise SetupError(
        "`clock: recorded` needs libfaketime, which is not installed. Install it (on Debian and Ubuntu: "
        "apt-get install faketime), or remove that key"
    )


def _adapted(library: bytes) -> bytes:
    """No setting turns these parts off, so the copy spells their names differently and they are never found."""
    for name in _LEFT_TO_LIBC:
        library = library.replace(b"\0%s\0" % name, b"\0%s\0" % name.capitalize(), 1)  # the first is the export
    if b"FAKETIME_DISABLE_SHM" not in library:
        # Each killed process would leave a semaphore in /dev/shm. It does without one whose name is not valid.
        library = library.replace(b"/faketime_sem_", b"/faketime/sem_")
    return library
