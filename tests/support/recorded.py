"""A project with a real passing run and promoted tapes, built once and copied for each test."""

import shutil

from support.project import Project
from support.upstream import Upstream

SUITE = "testsuite/agenttests/demo.testsuite.yaml"


def build(root):
    project, upstream = Project(root), Upstream()
    project.write("fixture/a.txt", "a")
    project.write("helper.py", "x = 1")
    project.write("check.sh", "true")
    project.agent("event('route', route='talk'); print(chat()['content'])")
    project.write("testsuite/agents/bot.agent.yaml", 'command: ["${python}", -S, "${project}/agent.py", "${prompt}"]')
    checked = {"expect": {"output_contains": ["hi"], "no_file_changes": True, "verify": {"script": "check.sh"}}}
    cases = [{"name": "one", "prompt": "first", **checked}, {"name": "two", "prompt": "second"}]
    project.suite("bot", *cases, models=upstream.models, workspace={"from": "fixture"})
    project.commit()
    project.ok("run")
    project.ok("promote", "--all")
    upstream.stop()
    project.commit()
    project.ok("run")
    return project


def copy(project, root):
    shutil.copytree(project.root, root, symlinks=True)
    return Project(root)


def replace_in(project, path, old, new):
    file = project.root / path
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
