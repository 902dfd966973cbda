"""The hardware and versions behind a table."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

import agenttest


def hardware(scratch: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    disk = _output("df", "--output=fstype", scratch).split()[-1]
    cpu = model[1] if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {cpu}, {memory:.0f} GiB, Linux {platform.release()}, {disk}"


def versions(peers: Path, packages: Iterable[str]) -> str:
    """Each package is `FOLDER/NAME`, after the folders that install.sh makes."""
    found = [f"agenttest {agenttest.__version__}", f"Python {platform.python_version()}"]
    found.append(" ".join(_output("curl", "--version").split()[:2]))
    for package in packages:
        folder, name = package.split("/")
        found.append(f"{name} {_version(peers / folder, name) or 'not installed'}")
    return ", ".join(found)


def _version(folder: Path, name: str) -> str | None:
    for info in folder.glob(f"lib/python*/site-packages/{name.replace('-', '_')}-*.dist-info"):
        return info.stem.rpartition("-")[2]
    for manifest in (*folder.glob(f"node_modules/{name}/package.json"), *folder.glob(f"conda-meta/{name}-*.json")):
        return str(json.loads(manifest.read_bytes())["version"])
    return None


def _output(*argv: str | Path) -> str:
    return subprocess.check_output(argv, text=True)
