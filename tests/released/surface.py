"""Prints the public names of the installed agenttest, one a line. surface.txt is its output at d8bd4d3."""

import argparse
import dataclasses
import inspect
import json
from importlib.metadata import entry_points

import click
from click.testing import CliRunner

import agenttest
from agenttest.cli import agenttest as cli


def flags():
    for name in cli.list_commands(click.Context(cli)):
        yield f"command {name}"
        for parameter in cli.get_command(click.Context(cli), name).params:
            is_option = isinstance(parameter, click.Option)
            for spelling in parameter.opts + parameter.secondary_opts if is_option else ["ARGUMENT"]:
                prefix = f"command {name} {spelling}"
                yield f"{prefix} {'switch' if is_option and parameter.is_flag else 'value'}"
                if parameter.multiple or parameter.nargs == -1:
                    yield f"{prefix} repeatable"
                if not parameter.required:
                    yield f"{prefix} optional"
                yield from (f"{prefix} = {choice}" for choice in getattr(parameter.type, "choices", ()))


def pytest_options():
    names = []
    parser = argparse.Namespace(
        getgroup=lambda *_: parser,
        addoption=lambda name, **_: names.append(f"pytest option {name}"),
        addini=lambda name, *_, **__: names.append(f"pytest ini {name}"),
    )
    entry_points(group="pytest11")["agenttest"].load().pytest_addoption(parser)
    return names


def schema_keys(node, root, path, followed=()):
    """By their place in a document, so that the schema may be arranged in another way."""
    if not isinstance(node, dict):
        return
    if (reference := node.get("$ref")) and reference not in followed:
        target = root
        for part in reference.split("/")[1:]:
            target = target[part]
        yield from schema_keys(target, root, path, (*followed, reference))
    for value in node.get("enum", [node["const"]] if "const" in node else []):
        yield f"{path} = {json.dumps(value)}"
    for key, child in node.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from schema_keys(child, root, f"{path}.{key}", followed)
    yield from schema_keys(node.get("items"), root, path, followed)
    yield from schema_keys(node.get("additionalProperties"), root, f"{path}.*", followed)
    for child in (
        *node.get("anyOf", ()),
        *node.get("oneOf", ()),
        *node.get("allOf", ()),
        node.get("then"),
        node.get("else"),
    ):
        yield from schema_keys(child, root, path, followed)


def schemas():
    for name in ("suite", "agent", "report", "lineage"):
        schema = json.loads(CliRunner().invoke(cli, ["schema", name]).stdout)
        yield from schema_keys(schema, schema, f"schema {name}")


def parameters(function, path):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        prefix = f"{path}({parameter.name})"
        yield prefix
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{prefix} at {position}"
        if parameter.default is not parameter.empty:
            yield f"{prefix} optional"


def exports():
    for name in agenttest.__all__:
        value, path = getattr(agenttest, name), f"python {name}"
        yield path
        if inspect.isfunction(value):
            yield from parameters(value, path)
        elif inspect.isclass(value):
            ours = [base for base in value.__mro__ if base.__module__.startswith("agenttest")]
            if issubclass(value, Exception):
                bases = (
                    base.__name__ for base in value.__mro__ if base not in ours or base.__name__ in agenttest.__all__
                )
                yield from (f"{path} is {base}" for base in bases)
            members = {member for base in ours for member in (*vars(base), *inspect.get_annotations(base))}
            if dataclasses.is_dataclass(value):
                members |= {field.name for field in dataclasses.fields(value)}
            for member in members:
                if not member.startswith("_"):
                    yield f"{path}.{member}"
                    if inspect.isfunction(method := getattr(value, member, None)):
                        yield from parameters(method, f"{path}.{member}")


def surface():
    return {*flags(), *pytest_options(), *schemas(), *exports()}


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
