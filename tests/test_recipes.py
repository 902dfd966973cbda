"""docs/recipes.md, as one project."""

import re

import pytest
from support.project import REPOSITORY

FILES = re.findall(r"(?ms)^```(?:python|yaml)\n# (\S+)\n(.*?)^```$", (REPOSITORY / "docs/recipes.md").read_text())


@pytest.mark.slow
def test_every_recipe_passes(project):
    for path, text in FILES:
        project.write(path, text)
    project.ok("validate")
    # Real coding agents run only in tests/real_agents. A project's own definition wins over the preset.
    project.write("testsuite/agents/codex.agent.yaml", 'command: ["${python}", "${project}/ask.py", "${prompt}"]')
    result = project.ok("run")
    assert {case["suite"] for case in result.report["cases"]} == {"command", "function", "service", "coding"}
    assert not any(case.get("warnings") for case in result.report["cases"] if case["suite"] != "coding")
