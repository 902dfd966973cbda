"""A command of several lines. By itself, `sh` reports only how the last one ended."""

import re
import subprocess
from collections.abc import Iterator

FAILED_LINE = "agenttest: a line of the command failed"
# `set -e` alone lets a failed `a && b` or `! a` by.
_STOP = '_status=$?; [ "$_status" = 0 ] || exit "$_status"'
_NOTE = f'_status=$?; [ "$_status" = 0 ] || echo "{FAILED_LINE}" >&2; (exit "$_status") && :'


def stopping_at_a_failure(script: str) -> str:
    checked = _with_checks(script, _STOP)
    if checked == script or "$?" in script:
        return checked
    return f"set -e\n{checked}"


def noting_failures(script: str) -> str:
    """It runs and ends as it would, and prints FAILED_LINE for each failure that it goes past."""
    return _with_checks(script, _NOTE, at_the_end=False)


def _with_checks(script: str, check: str, at_the_end: bool = True) -> str:
    """A script that says `set +e`, and a command whose status the next one reads, are left to their author."""
    if "\n" not in script.strip() or re.search(r"\bset \+e", script):
        return script
    commands = list(_commands(script))
    parts = []
    for command, following in zip(commands, [*commands[1:], ""], strict=False):
        parts.append(command)
        reads_the_status = "$?" in following.partition("\n")[0]
        if not reads_the_status and (following or at_the_end):
            parts.append(check)
    return "\n".join(parts)


def _commands(script: str) -> Iterator[str]:
    """The shell's own parser says where a loop, a quote or a here-document ends."""
    pending: list[str] = []
    for line in script.split("\n"):
        if pending or (line.strip() and not line.lstrip().startswith("#")):
            pending.append(line)
            command = "\n".join(pending)
            parsed = subprocess.run(["/bin/sh", "-n"], input=f"{{\n{command}\n}}".encode(), capture_output=True)
            if parsed.returncode == 0:
                yield command
                pending = []
    if pending:
        yield "\n".join(pending)
