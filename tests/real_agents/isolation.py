"""Where third-party agents may run, and what makes this machine look like another."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

DAYS_ON = 40
CLOCK_VARIABLES = ["LD_PRELOAD", "FAKETIME", "NO_FAKE_STAT"]
OTHER_KERNEL = ["setarch", "--uname-2.6"]
ORDINARY_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
_INSIDE = "AGENTTEST_MATRIX_ISOLATED"


def isolate(install: Path) -> None:
    """Start this program again with an empty environment, private mounts, and no network but loopback."""
    if _INSIDE not in os.environ:
        needed = ("unshare", "ip", "mount", "setarch", "faketime", "bwrap", "git", "rg", "gcc", "time")
        if missing := [name for name in needed if not shutil.which(name, path=SYSTEM_PATH)]:
            sys.exit(f"The matrix needs Linux, and these programs in {SYSTEM_PATH}: {', '.join(missing)}")
        env = {_INSIDE: "1", "PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "AGENTTEST_AGENTS_DIR": str(install)}
        os.execvpe("unshare", ["unshare", "--map-root-user", "--net", "--mount", sys.executable, *sys.argv], env)
    # A new namespace may come with the kernel's idle tunnel devices, but never with a route.
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes or "lo" not in dict(socket.if_nameindex()).values():
        sys.exit("Refusing to start agents: this network namespace has a route out.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # libfaketime leaves semaphores there, named by process id, and fails when an id comes round again.
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)


def later_clock() -> dict[str, str]:
    """The `faketime` command itself shares state through /dev/shm, which the sandbox hides, so only its library."""
    library = subprocess.check_output(["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
    return {"LD_PRELOAD": library, "FAKETIME": f"+{DAYS_ON}d", "NO_FAKE_STAT": "1"}


class MovedInstall:
    """The install folder, mounted at another path."""

    def __init__(self, install: Path, at: Path) -> None:
        self._install, self._at = install, at

    def __enter__(self) -> Path:
        self._at.mkdir(parents=True)
        subprocess.run(["mount", "--bind", self._install, self._at], check=True)
        for config in self._install.glob("*/pyvenv.cfg"):
            self._move_scripts(config.parent.name)
        return self._at

    def _move_scripts(self, venv: str) -> None:
        """A virtual environment's scripts name their interpreter by its full path."""
        scripts = self._at.with_name(f"{venv}-bin")
        shutil.copytree(self._install / venv / "bin", scripts, symlinks=True)
        for script in scripts.iterdir():
            if script.is_file() and not script.is_symlink() and (text := script.read_bytes()).startswith(b"#!"):
                script.write_bytes(text.replace(bytes(self._install), bytes(self._at), 1))
        subprocess.run(["mount", "--bind", scripts, self._at / venv / "bin"], check=True)

    def __exit__(self, *_: object) -> None:
        subprocess.run(["umount", "--recursive", "--lazy", self._at], check=True)
        self._at.rmdir()
        shutil.rmtree(self._at.parent)


def connections_accepted() -> int:
    """In this network namespace, where the only server is the gateway."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines() if line[:4] == "Tcp:")
    return int(values[names.index("PassiveOpens")])
