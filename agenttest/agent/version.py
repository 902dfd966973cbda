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


@cache
def installed_version(program: str, package: str, environment: tuple[tuple[str, str], ...]) -> str | None:
    return _from_metadata(Path(program).resolve(), package) or _from_program(program, dict(environment))


def _from_metadata(program: Path, package: str) -> str | None:
    for folder in program.parents:
        for file in (folder / "package.json", folder / "node_modules" / package / "package.json"):
            with suppress(OSError):
                if (described := as_dict(json_or_none(file.read_bytes()))).get("name") == package:
                    return as_text(described.get("version")) or None
    name = re.sub(r"[-.]", "_", package)
    found = next(program.parent.parent.glob(f"lib/python*/site-packages/{name}-*.dist-info"), None)
    return found.stem.rpartition("-")[2] if found else None


def _from_program(program: str, env: dict[str, str]) -> str | None:
    """For a native build, which has no package around it."""
    folders = CaseFolders.create()
    env = {"PATH": os.environ.get("PATH", os.defpath), **env, "HOME": str(folders.home), "TMPDIR": str(folders.tmp)}
    try:
        with closing(Supervisor()) as supervisor:
            printed = supervisor.run(Command([program, "--version"], env, folders.workspace), 30, bool).stdout.text
    except SetupError:
        return None
    finally:
        folders.remove()
    found = re.search(r"\d+\.\d+[\w.+-]*", printed)
    return found[0] if found else None
