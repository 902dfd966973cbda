"""What a piece of source imports."""

import ast
import re
from importlib.util import resolve_name


def names_imported(node, package):
    """Returns full dotted names. `package` is the one that relative imports start from."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        return [f"{module}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Constant) and re.fullmatch(r"agenttest\.[\w.]+", str(node.value)):
        return [node.value]  # what import_module is given
    return []
