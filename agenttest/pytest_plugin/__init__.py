"""The pytest plugin. Every pytest run loads this module, so it imports the rest only once there is a suite."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pytest

_SUITE_SUFFIXES = (".testsuite.yaml", ".testsuite.yml")
_OUTPUT_OPTIONS = ("xmlpath", "log_file", "debug", "basetemp", "htmlpath", "report_log", "agenttest_html")
OUTPUTS = pytest.StashKey[list[str]]()
"""What pytest itself writes, which is therefore no source of an agent."""
MAILBOX = pytest.StashKey[Path]()
"""Under xdist, the folder where workers and their controller leave word. It exists only if there is a suite."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("agenttest", "agenttest: *.testsuite.yaml files as tests")

    def add(name: str, help: str, **keys: Any) -> None:
        group.addoption(f"--agenttest-{name}", help=help, **keys)

    add("profile", "live, record or replay, whatever the suites say.", metavar="NAME")
    add("model", "Use this model alone.", metavar="NAME")
    add("endpoint", "Use this upstream.", metavar="URL")
    add("use-agent", "Run the suites with this agent in place of their own.", metavar="NAME")
    add("timeout", "For each case, as in 90s.", metavar="TIME")
    add("repeat", "Trials of each case. A replay runs once.", metavar="N", type=int)
    add("max-retries", "Retry infra failures N times.", metavar="N", type=int, default=0)
    add("max-usd", "What the whole run may spend at real upstreams.", metavar="USD", type=float)
    add("strict", "Fail a case that lacks an executable, unless it has allow_skip.", action="store_true")
    add("include-quarantined", "Run quarantined suites too.", action="store_true")
    add("sandbox", "Confine every agent.", action="store_true", default=None)
    add("no-sandbox", "Confine no agent.", action="store_false", default=None, dest="agenttest_sandbox")
    add("out", "The run's folder: new or empty.", metavar="DIR")
    add("html", "Write the report as one self-contained page.", metavar="FILE")
    add("ratchet", "Add the ratchet as a test.", action="store_true")
    add("ratchet-base", "Add the ratchet as a test that also fails on losses since REF.", metavar="REF")
    parser.addini("agenttest_ratchet", "Add agenttest's ratchet as a test.", type="bool", default=False)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "agenttest: a case of an agenttest suite, or the ratchet.")
    given = getattr(config, "workerinput", {}).get("agenttest")
    config.stash[OUTPUTS] = given["outputs"] if given else _outputs(config)
    if given:
        config.stash[MAILBOX] = Path(given["mailbox"])


def _outputs(config: pytest.Config) -> list[str]:
    """Asked now, because later pytest captures stdout, which hides the file of `pytest > log`."""
    named = [config.getoption(name, None) for name in _OUTPUT_OPTIONS]
    named += [config.getini("log_file")] if config.pluginmanager.has_plugin("logging") else []
    named += [path for path in ("/proc/self/fd/1", "/proc/self/fd/2") if os.path.isfile(path)]
    if config.pluginmanager.has_plugin("cacheprovider"):
        named.append(config.rootpath / os.path.expanduser(config.getini("cache_dir")))
    paths = (os.path.expandvars(path) for path in named if path and isinstance(path, str | Path))
    return [os.path.realpath(os.path.expanduser(path)) for path in paths]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith(_SUITE_SUFFIXES):
        return None
    from agenttest.pytest_plugin.nodes import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)


@pytest.hookimpl(tryfirst=True)  # before -k and -m deselect
def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    base = config.option.agenttest_ratchet_base
    if config.option.agenttest_ratchet or base is not None or config.getini("agenttest_ratchet"):
        from agenttest.pytest_plugin.ratchet import RatchetItem

        items.append(RatchetItem.from_parent(session, name="agenttest_ratchet", nodeid="agenttest_ratchet"))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    stash = node.config.stash
    mailbox = stash.setdefault(MAILBOX, Path(tempfile.gettempdir(), f"agenttest-xdist-{os.urandom(12).hex()}"))
    node.workerinput["agenttest"] = {"outputs": stash[OUTPUTS], "mailbox": str(mailbox)}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node: Any) -> None:
    """The controller collects nothing. It hears of the suites here, before it hands out the first test."""
    if node.config.stash[MAILBOX].exists():
        from agenttest.pytest_plugin.recorder import record_for_workers

        record_for_workers(node.config)


def pytest_unconfigure(config: pytest.Config) -> None:
    if MAILBOX in config.stash and not hasattr(config, "workerinput"):
        shutil.rmtree(config.stash[MAILBOX], ignore_errors=True)
