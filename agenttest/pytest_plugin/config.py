"""What the plugin reads from pytest's config, and keeps in it. Every pytest run loads this module."""

import os
from pathlib import Path

import pytest

PREFIX = "agenttest-"
_OUTPUT_OPTIONS = ("xmlpath", "log_file", "debug", "basetemp", "htmlpath", "report_log", "agenttest_html")
_LOOKS_ONLY = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "help", "version")
OUTPUTS = pytest.StashKey[list[str]]()
"""What pytest itself writes, which is therefore no source of an agent."""
MAILBOX = pytest.StashKey[Path]()
"""Under xdist, the folder where workers and their controller leave word. It exists only if there is a suite."""


def runs_tests(config: pytest.Config) -> bool:
    return not any(getattr(config.known_args_namespace, name, False) for name in _LOOKS_ONLY)


def discard_old_reports(config: pytest.Config) -> None:
    """This is called only once agenttest is known to be in use, since the JUnit file is pytest's own."""
    junit = getattr(config.known_args_namespace, "xmlpath", None)
    html = getattr(config.known_args_namespace, "agenttest_html", None)
    if (junit or html) and runs_tests(config):
        from agenttest.render.exports import discard_old

        here = config.invocation_params.dir
        discard_old(*(here / _expanded(path) for path in (junit, html) if path))


def _expanded(path: str | Path) -> str:
    return os.path.expanduser(os.path.expandvars(path))


def outputs_of(config: pytest.Config) -> list[str]:
    """This is asked now, because later pytest captures stdout, which hides the file of `pytest > log`."""
    named = [config.getoption(name, None) for name in _OUTPUT_OPTIONS]
    if config.pluginmanager.has_plugin("logging"):
        named.append(config.getini("log_file"))
    named += [path for path in ("/proc/self/fd/1", "/proc/self/fd/2") if os.path.isfile(path)]
    if config.pluginmanager.has_plugin("cacheprovider"):
        named.append(config.rootpath / os.path.expanduser(config.getini("cache_dir")))
    return [os.path.realpath(_expanded(path)) for path in named if path and isinstance(path, str | Path)]
