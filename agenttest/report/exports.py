"""A finished run, in the other forms that were asked for."""

import os
from pathlib import Path

from agenttest.errors import UsageError
from agenttest.project import shown_path
from agenttest.report.runs import own_run


def require_writable(*paths: Path | None) -> None:
    """Before the run, so that a slip does not show only after it has been paid for."""
    files = [path.resolve() for path in paths if path]
    for file in files:
        nearest = next(folder for folder in file.parents if folder.exists())
        if file.exists() and not file.is_file():
            raise UsageError(f"{shown_path(file)} is not a regular file. Name another.")
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UsageError(f"cannot write {shown_path(file)}: {nearest} is not a writable folder. Name another.")
    if len(set(files)) < len(files):
        raise UsageError("--junit and --html name the same file. Give each its own.")


def export(folder: Path, junit: Path | None, html: Path | None) -> None:
    if not (junit or html):
        return
    run = own_run(folder)
    if junit:
        from agenttest.report.junit import write_junit

        write_junit(run, junit)
    if html:
        from agenttest.report.html import write_html

        write_html(run, html)
