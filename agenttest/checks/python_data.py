"""The project's data files that a check in Python names, such as `Path(__file__).parent / "banned.txt"`.

A check starts in the workspace, so its way to the project is `__file__`. Only such paths are followed.
"""

import ast
import posixpath
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress

_SAME_PATH = ("Path", "PurePath", "str", "abspath", "realpath", "normpath", "resolve", "absolute", "join", "joinpath")
_LISTS_A_FOLDER = ("glob", "rglob", "iterdir", "listdir", "scandir", "walk")


def data_of(sources: Mapping[str, bytes]) -> list[str]:
    """Paths that need not exist. One that ends in a slash is a folder, in which a file is chosen as the check runs."""
    found: set[str] = set()
    for path, source in sources.items():
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
            nodes, names = list(ast.walk(ast.parse(source))), {"__file__": path}
            for node in nodes:
                if isinstance(node, ast.Assign | ast.AnnAssign) and (place := _place(node.value, names)):
                    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                    names |= {target.id: place for target in targets if isinstance(target, ast.Name)}
                found.add(_place(node, names))
            found |= {_place(node, names) for node in nodes}
    # A folder that holds the check itself is likely to hold the agent too.
    inside = (path for path in found if path.split("/")[0] not in ("", ".", ".."))
    return sorted(
        path for path in inside if not any(f"{source}/".startswith(path.rstrip("/") + "/") for source in sources)
    )


def _place(node: ast.AST | None, names: Mapping[str, str]) -> str:
    """The path that an expression stands for, from the project's root. Empty if it is not known."""
    match node:
        case ast.Name(name):
            return names.get(name, "")
        case ast.Attribute(inner, "parent") | ast.Call(ast.Attribute(_, "dirname") | ast.Name("dirname"), [inner]):
            return _below(_place(inner, names), [ast.Constant("..")])
        case ast.Subscript(ast.Attribute(inner, "parents"), ast.Constant(int(levels))) if levels < 100:
            return _below(_place(inner, names), [ast.Constant("..")] * (levels + 1))
        case ast.BinOp(inner, ast.Div(), name):
            return _below(_place(inner, names), [name])
        case ast.BinOp(inner, ast.Add(), ast.Constant(str(text))) if text.startswith("/"):
            return _below(_place(inner, names), [ast.Constant(text[1:])])
        case ast.JoinedStr([ast.FormattedValue(inner), ast.Constant(str(text)), *more]) if text.startswith("/"):
            start_of_name = ast.Constant(text[1:])
            return _below(_place(inner, names), [ast.JoinedStr([start_of_name]) if more else start_of_name])
        case ast.Call(ast.Attribute(inner, "with_name"), [name]):
            return _below(_place(inner, names), [ast.Constant(".."), name])
        case ast.Call(ast.Attribute(_, function) | ast.Name(function) as called, args):
            owner = _place(called.value, names) if isinstance(called, ast.Attribute) else ""
            start, rest = (owner, args) if owner or not args else (_place(args[0], names), args[1:])
            if function in _SAME_PATH:
                return _below(start, rest)
            if function in _LISTS_A_FOLDER:
                return _below(start, [node])
    return ""


def _below(path: str, parts: Sequence[ast.AST]) -> str:
    for part in parts:
        if not path or path.endswith("/"):
            break
        match part:
            case ast.Constant(str(name)):
                path = posixpath.normpath(posixpath.join(path, name))
            case ast.JoinedStr([ast.Constant(str(start)), *_]):
                path = posixpath.normpath(posixpath.join(path, posixpath.dirname(start))) + "/"
            case _:
                path += "/"
    return path
