import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support.project import REPOSITORY


def test_the_lock_covers_every_dependency_and_names_no_host():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    text = (REPOSITORY / "constraints.txt").read_text()
    assert "://" not in text
    pins = [Requirement(line) for line in text.splitlines() if not line.startswith("#")]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, group):
            versions = [s.version for pin in pins if pin.name == canonicalize_name(wanted.name) for s in pin.specifier]
            assert versions and all(v in wanted.specifier for v in versions), f"{wanted}: run ./verify.sh lock"


def test_every_dependency_has_a_lower_bound():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    wanted = map(Requirement, [*project["dependencies"], *project["optional-dependencies"]["bedrock"]])
    assert [each.name for each in wanted if not any(bound.operator == ">=" for bound in each.specifier)] == []
