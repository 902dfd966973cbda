"""Imports point one way, in the order of the table in docs/architecture.md."""

import ast
import re

from support.project import REPOSITORY

PACKAGE = REPOSITORY / "agenttest"
LAYERS = re.findall(r"^\| `(\w+)` \|", (REPOSITORY / "docs/architecture.md").read_text(), re.MULTILINE)
FACADES = {"__init__.py", "__main__.py", "api.py", "schemas.py"}


def layers_imported(source):
    nodes = list(ast.walk(ast.parse(source)))
    names = [f"{n.module}.{alias.name}" for n in nodes if isinstance(n, ast.ImportFrom) for alias in n.names]
    names += [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
    return {name.split(".")[1] for name in names if name.startswith("agenttest.")} & set(LAYERS)


def test_every_package_has_its_place():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} - {"example"} == set(LAYERS)


def test_no_module_imports_a_layer_above_it():
    upward = {}
    for path in PACKAGE.rglob("*.py"):
        top = path.relative_to(PACKAGE).parts[0]
        allowed = LAYERS if top in FACADES else LAYERS[LAYERS.index(top) :] if top in LAYERS else []
        if wrong := layers_imported(path.read_text()) - set(allowed):
            upward[str(path)] = wrong
    assert upward == {}


def test_late_imports_are_seen_too():
    assert layers_imported("def f():\n    from agenttest import cli\n    import agenttest.wire.turn") == {"cli", "wire"}
