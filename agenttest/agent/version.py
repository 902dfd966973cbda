"""The installed version of a packaged agent, read from its files: asking it can take ten seconds."""

import os
import re
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from agenttest.common.values import as_dict, as_text, json_or_none
from agenttest.errors import SetupError
from agenttest.process.command import Command
from agenttest.process.supervisor import Supervisor
from agenttest.workspace.build import CaseFolders

_PATIENCE = 30


@cache
def installed_version(program: str, package: str, environment: tuple[tuple[str, str], ...]) -> str | None:
    return _from_metadata(Path(program).resolve(), package) or _from_program(program, dict(environment))


def _from_metadata(program: Path, package: str) -> str | None:
    """Read the version of the npm package around the program, or else of the Python package beside it."""
    for folder in program.parents:
        for file in (folder / "package.json", folder / "node_modules" / package / "package.json"):
            with suppress(OSError):
                described = as_dict(json_or_none(file.read_bytes()))
                if described.get("name") == package:
                    return as_text(described.get("version")) or None
    name = re.sub(r"[-.]", "_", package)
    dist_info = next(program.parent.parent.glob(f"lib/python*/site-packages/{name}-*.dist-info"), None)
    if dist_info is None:
        return None
    return dist_info.stem.rpartition("-")[2]


def _from_program(program: str, env: dict[str, str]) -> str | None:
    """Ask a native build, which has no package around it."""
    folders = CaseFolders.create()
    env = {"PATH": os.environ.get("PATH", os.defpath), **env, "HOME": str(folders.home), "TMPDIR": str(folders.tmp)}
    command = Command([program, "--version"], env, folders.workspace)
    try:
        with closing(Supervisor()) as supervisor:
            ended = supervisor.run(command, _PATIENCE, should_stop=lambda: False)
    except SetupError:
        return None
    finally:
        folders.remove()
    found = re.search(r"\d+\.\d+[\w.+-]*", ended.stdout.text)
    if not found:
        return None
    return found[0]
