"""The user's own checks in Python. The runner calls them; this module finds their source and reads their verdicts."""

import ast
import posixpath
import symtable
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from agenttest.checks import loosening
from agenttest.checks.table import Finding, Sample, assertion, unless
from agenttest.common.shapes import NAME, some
from agenttest.common.values import listing, replace
from agenttest.errors import UsageError, did_you_mean
from agenttest.evidence.observation import Unobserved, Verdict

Read = Callable[[str], bytes | None]
"""A project path to the file's content, if there is one."""
IMPORT_ROOTS = ("", "src")
CHECK_SOURCE = "check_source."
"""With a module's name, the name of the input, and of the ratchet's fact, that stands for its source."""


@assertion(
    "outcome.python",
    some({**NAME, "format": "function"}),
    Sample(
        ["checks:is_polite"],
        {"verdicts": [Verdict("checks:is_polite", True)]},
        {"verdicts": [Verdict("checks:is_polite", False, "it returned False")]},
    ),
    loosening.DEMANDS,
)
def python(names: list[str], verdicts: Sequence[Verdict]) -> Finding:
    """Each `module:function` of the project, called with a mapping of what was seen, returns `None` or `True`."""
    failed, unknown = ([f"{v.check}: {v.reason}" for v in verdicts if v.holds is holds] for holds in (False, None))
    unknown += [f"{name} was not run" for name in names if name not in {verdict.check for verdict in verdicts}]
    if unknown and not failed:
        raise Unobserved("\n".join(unknown))
    finding = unless(["\n".join([*failed, *unknown])] if failed else [], f"held: {listing(names)}")
    warned = [
        f"The check {verdict.check} loaded {listing([*verdict.unguarded])} in a way that the ratchet cannot follow. "
        "Use an `import` statement that starts at the project's root, or for data a path that starts at `__file__`."
        for verdict in verdicts
        if verdict.unguarded
    ]
    return replace(finding, warnings=warned)


def modules_of(expect: Mapping[str, Any]) -> list[str]:
    return sorted({name.partition(":")[0] for name in expect.get(python.id, ())})


def file_of(module: str, read: Read, roots: Sequence[str] = IMPORT_ROOTS) -> str | None:
    """In Python's order: a package comes before a module."""
    stems = (posixpath.join(root, *filter(None, module.split("."))) for root in roots)
    paths = (path for stem in stems for path in (posixpath.join(stem, "__init__.py"), f"{stem}.py"))
    return next((path for path in paths if read(path) is not None), None)


def sources_of(module: str, read: Read) -> dict[str, bytes]:
    """The module's file, and every project file that its import statements lead to."""
    found: dict[str, bytes] = {}
    waiting: list[tuple[str, Sequence[str]]] = [(module, IMPORT_ROOTS)]
    while waiting:
        name, roots = waiting.pop()
        if "." in name:
            waiting.append((name.rpartition(".")[0], roots))
        if (path := file_of(name, read, roots)) and path not in found:
            found[path] = read(path) or b""
            waiting += _imports(path, found[path])
    return dict(sorted(found.items()))


def _imports(path: str, source: bytes) -> Iterator[tuple[str, Sequence[str]]]:
    """Each name that may be a module, with the folders in which it is looked for."""
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(source)))
        for node in nodes:
            if isinstance(node, ast.Import):
                yield from ((alias.name, IMPORT_ROOTS) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                roots = ["/".join(path.split("/")[: -node.level])] if node.level else IMPORT_ROOTS
                yield from ((f"{node.module or ''}.{alias.name}", roots) for alias in node.names)


def require_defined(name: str, read: Read) -> None:
    """Raises UsageError where the source alone shows that the check cannot be called."""
    module, _, function = name.partition(":")
    path = file_of(module, read)
    if path is None:
        wanted = module.replace(".", "/")
        raise UsageError(f"the check {name}: the project has no {wanted}.py. Name the module from the project's root.")
    source = read(path) or b""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            symbols = symtable.symtable(ast.unparse(tree), path, "exec").get_symbols()
    except (SyntaxError, ValueError) as error:
        version = "{}.{}".format(*sys.version_info)
        raise UsageError(f"the check {name}: {path} is not valid Python {version}: {error}. Correct it.") from None
    bound = [symbol.get_name() for symbol in symbols if symbol.is_local() or symbol.is_declared_global()]
    open_ended = any(word in source for word in (b"import *", b"__getattr__", b"globals()", b"setattr(", b"exec("))
    if (first := function.partition(".")[0]) not in bound and not open_ended:
        advice = did_you_mean(first, bound) or " Define it, or correct the name."
        raise UsageError(f"the check {name}: {path} has no '{first}'.{advice}")
