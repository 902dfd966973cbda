import os
import re

import pytest
from support import recorded as recordings
from support.project import Project
from support.upstream import Upstream

collect_ignore_glob = ["*.testsuite.yaml", "*.testsuite.yml"]  # here they are fixtures, not tests for our own plugin
CALLER_VARIABLES = re.compile(r"(OPENAI|ANTHROPIC|GEMINI|GOOGLE|OLLAMA|AGENTTEST|GITHUB|GIT)_.*|CI|.*_PROXY", re.I)


def clear_caller_variables(monkeypatch):
    for name in filter(CALLER_VARIABLES.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    clear_caller_variables(monkeypatch)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def upstream():
    server = Upstream()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def _recorded(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        clear_caller_variables(patch)
        return recordings.build(tmp_path_factory.mktemp("recorded") / "project")


@pytest.fixture
def recorded(_recorded, tmp_path):
    """Two cases with promoted tapes, committed; the latest run is their passing replay."""
    return recordings.copy(_recorded, tmp_path / "copy")
