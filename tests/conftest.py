import os
import re

import pytest
from support.project import Project
from support.upstream import Upstream

CALLER_VARIABLES = re.compile(r"(OPENAI|ANTHROPIC|GEMINI|GOOGLE|OLLAMA|AGENTTEST|GITHUB|GIT)_.*|CI|.*_PROXY", re.I)


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    for name in filter(CALLER_VARIABLES.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def upstream():
    server = Upstream()
    yield server
    server.stop()
