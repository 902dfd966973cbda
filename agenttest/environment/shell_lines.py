"""A command of several lines. By itself, `sh` reports only how the last one ended."""

import re
import subprocess
from collections.abc import Iterator

# `set -e` alone lets a failed `a && b` or `! a` by.
_STOP = '_status=$?; [ "$_status" = 0 ] || exit "$_status"'


def stopping_at_a_failure(script: str) -> str:
    checked = _with_checks(script)
    if checked == script or "$?" in script:
        return checked
    return f"set -e\n{checked}"


def _with_checks(script: str) -> str:
    """A script that says `set +e`, and a command whose status the next one reads, are left to their author."""
    if "\n" not in script.strip() or re.search(r"\bset \+e", script):
        return script
    commands = list(_commands(script))
    parts = []
    for command, following in zip(commands, [*commands[1:], ""], strict=False):
        parts.append(command)
        reads_the_status = "$?" in following.partition("\n")[0]
        if not reads_the_status:
            parts.append(_STOP)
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
