import shutil

import pytest
from support.project import Project
from support.released import contents


@pytest.fixture
def released(tmp_path, request):
    """A copy of the project in the test module's STORED folder."""
    shutil.copytree(request.module.STORED, tmp_path / "released")
    project = Project(tmp_path / "released/project")
    project.commit()
    return project


@pytest.fixture
def untouched(released, request):
    yield released
    assert contents(released.root.parent) == contents(request.module.STORED)
