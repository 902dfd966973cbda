"""A pytest plugin that fails any test in which agenttest itself crashed.

The runner turns its own crash into a failed case, which a test that expects a failure would take for the right one.
A test that provokes a crash on purpose says so with `@pytest.mark.crashes`."""

import os
import re
from contextlib import suppress
from pathlib import Path

import pytest

_SIGN = re.compile(r"(agenttest\s+itself\s+failed|the\s+gateway\s+failed).{0,300}")
_searched = set()
_allowed = False


def check_text(text, where="its output"):
    """Promotion's proof and `mutate` keep no receipts, so what they print is the only sign."""
    if not _allowed and (sign := _SIGN.search(text)):
        pytest.fail(f"The runner crashed, says {where}: {sign[0]}")


def check_folder(folder):
    """Look at every run in or below it."""
    for entry in _files(folder):
        if entry.name == "traceback.txt" and not _allowed:
            pytest.fail(f"The runner crashed, says {entry.path}:\n{Path(entry).read_text(errors='replace')}")
        if entry.name == "report.json":
            with suppress(OSError):
                check_text(Path(entry).read_text(errors="replace"), entry.path)


def _files(folder):
    """Not os.walk, which recurses: some tests leave very deep trees."""
    waiting = [folder]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                elif entry.is_file(follow_symlinks=False):
                    yield entry


def pytest_configure(config):
    config.addinivalue_line("markers", "crashes: makes agenttest itself crash on purpose")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _allowed
    _allowed = item.get_closest_marker("crashes") is not None


@pytest.fixture(autouse=True)
def _no_crash(tmp_path_factory):
    """Whichever way a test or its fixtures ran agenttest, the receipts are in a temp folder that is new."""
    yield
    base = tmp_path_factory.getbasetemp()
    new = set(os.listdir(base)) - _searched
    _searched.update(new)
    for folder in (base / name for name in new):
        if not folder.is_symlink():
            check_folder(folder)
