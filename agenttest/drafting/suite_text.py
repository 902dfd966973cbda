"""Adding a case to a suite's text. Every other character stays, comments included."""

import json
import textwrap
from collections.abc import Mapping
from typing import Any

import yaml

from agenttest.errors import UsageError


class _Dumper(yaml.SafeDumper):
    def represent_list(self, data: Any) -> yaml.SequenceNode:
        node = super().represent_list(data)
        node.flow_style = all(isinstance(item, str) for item in data) or None
        return node

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        node = super().represent_dict(data)
        node.flow_style = "service" in data
        return node

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(dict, _Dumper.represent_dict)
_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(case: Mapping[str, Any]) -> str:
    return yaml.dump([case], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110).removesuffix("...\n")


def with_case(text: str, case: Mapping[str, Any]) -> str:
    try:
        before = yaml.load(text, yaml.BaseLoader)
        cases = _value(_value(yaml.compose(text, yaml.BaseLoader), "spec"), "cases")
        added = _in_flow(text, cases, case) if cases.flow_style else _in_block(text, cases, case)
        after = yaml.load(added, yaml.BaseLoader)
        after["spec"]["cases"].pop()
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        before, after = None, False
    if after != before:
        raise UsageError("a case cannot be added to it safely. Write spec.cases as a plain list, one `- name:` a case.")
    return added


def _value(mapping: Any, key: str) -> Any:
    return {name.value: value for name, value in mapping.value}[key]


def _in_flow(text: str, cases: yaml.SequenceNode, case: Mapping[str, Any]) -> str:
    place = cases.value[-1].end_mark.index if cases.value else cases.end_mark.index - 1
    return text[:place] + ", " * bool(cases.value) + json.dumps(case, ensure_ascii=False) + text[place:]


def _in_block(text: str, cases: yaml.SequenceNode, case: Mapping[str, Any]) -> str:
    newline, end = "\r\n" if "\r\n" in text else "\n", cases.end_mark
    first = text[text.rfind("\n", 0, cases.start_mark.index) + 1 :].splitlines()
    column = next(line.index("-") for line in first if line.lstrip().startswith("-"))
    place = end.index if end.index == len(text) else end.index - end.column
    lines = text[:place].splitlines(keepends=True)
    while not lines[-1].strip() or lines[-1][: column + 1].lstrip().startswith("#"):  # these belong to what follows
        place -= len(lines.pop())
    gap = "\n" if lines[-1].endswith("\n") else "\n\n"
    return text[:place] + (gap + textwrap.indent(as_yaml(case), " " * column)).replace("\n", newline) + text[place:]
