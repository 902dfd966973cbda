"""The pytest plugin. Every pytest run loads this module, so it imports the rest only once there is a suite."""

import os
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from agenttest.plan.options import OPTIONS, RunOptions, flag_of

PREFIX = "agenttest-"
_SUITE_SUFFIXES = (".testsuite.yaml", ".testsuite.yml")
_OUTPUT_OPTIONS = ("xmlpath", "log_file", "debug", "basetemp", "htmlpath", "report_log", "agenttest_html")
_LOOKS_ONLY = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "help", "version")
OUTPUTS = pytest.StashKey[list[str]]()
"""What pytest itself writes, which is therefore no source of an agent."""
MAILBOX = pytest.StashKey[Path]()
"""Under xdist, the folder where workers and their controller leave word. It exists only if there is a suite."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("agenttest", "agenttest: *.testsuite.yaml files as tests")

    for name, option in OPTIONS.items():
        if not option.in_pytest:
            continue
        default, flag = getattr(RunOptions, name), flag_of(name, PREFIX)
        keys: dict[str, Any] = {"default": default, "dest": f"agenttest_{name}"}
        if option.type is not bool:
            kind = option.type if option.type in (int, float) else str
            group.addoption(flag, help=option.help, metavar=option.metavar or "NAME", type=kind, **keys)
            continue
        group.addoption(flag, help=option.help, action="store_true", **keys)
        if default is None:
            group.addoption(
                flag_of(name, f"{PREFIX}no-"), help=f"The opposite of {flag}.", action="store_false", **keys
            )
    group.addoption("--agenttest-ratchet", help="Add the ratchet as a test.", action="store_true")
    group.addoption(
        "--agenttest-ratchet-base", help="Add the ratchet as a test that also fails on losses since REF.", metavar="REF"
    )
    parser.addini("agenttest_ratchet", "Add agenttest's ratchet as a test.", type="bool", default=False)


def runs_tests(config: pytest.Config) -> bool:
    return not any(getattr(config.known_args_namespace, name, False) for name in _LOOKS_ONLY)


def discard_old_reports(config: pytest.Config) -> None:
    """Called once agenttest is known to be in use, since the JUnit file is pytest's own."""
    junit, html = (getattr(config.known_args_namespace, name, None) for name in ("xmlpath", "agenttest_html"))
    if (junit or html) and runs_tests(config):
        from agenttest.render.exports import discard_old

        here = config.invocation_params.dir
        discard_old(*(here / os.path.expanduser(os.path.expandvars(path)) for path in (junit, html) if path))


@pytest.hookimpl(tryfirst=True)  # before a broken conftest.py or an unknown flag ends the run
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    if any(str(word).startswith(f"--{PREFIX}") for word in args):
        discard_old_reports(early_config)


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


@pytest.hookimpl(wrapper=True, tryfirst=True)  # around all that deselects
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> Generator[None]:
    given = config.option
    if not (given.agenttest_ratchet or given.agenttest_ratchet_base is not None or config.getini("agenttest_ratchet")):
        return (yield)
    from agenttest.pytest_plugin.ratchet import RatchetItem

    ratchet = RatchetItem.from_parent(session, name="agenttest_ratchet", nodeid="agenttest_ratchet")
    # Only a selection that names the ratchet decides about it.
    if "ratchet" in given.keyword or "agenttest" in given.markexpr or ratchet.nodeid in (given.deselect or ()):
        items.append(ratchet)
        return (yield)
    yield
    if items or not (given.keyword or given.markexpr):  # a selection of nothing must not turn green
        items.append(ratchet)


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
