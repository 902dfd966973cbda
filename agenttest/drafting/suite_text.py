"""Adding a case to a suite's text. Every other character stays, comments included."""

import json
import textwrap
from collections.abc import Mapping
from typing import Any

import yaml

from agenttest.errors import UsageError

_UNFIT = (yaml.YAMLError, LookupError, TypeError, AttributeError, StopIteration)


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


def lacks_cases(text: str) -> bool:
    """Whether `spec.cases` is absent or empty, as before the first draft."""
    try:
        return not yaml.load(text, yaml.BaseLoader)["spec"].get("cases")
    except _UNFIT:
        return False


def with_case(text: str, case: Mapping[str, Any]) -> str:
    try:
        before = yaml.load(text, yaml.BaseLoader)
        spec = _value(yaml.compose(text, yaml.BaseLoader), "spec")
        if lacks_cases(text) and not spec.flow_style:
            added, before["spec"]["cases"] = _as_first(text, spec, case), []
        elif (cases := _value(spec, "cases")).flow_style:
            added = _in_flow(text, cases, case)
        else:
            first = text[text.rfind("\n", 0, cases.start_mark.index) + 1 :].splitlines()
            column = next(line.index("-") for line in first if line.lstrip().startswith("-"))
            added = _at_the_end(text, cases, column, "\n" + as_yaml(case))
        after = yaml.load(added, yaml.BaseLoader)
        after["spec"]["cases"].pop()
    except _UNFIT:
        before, after = None, False
    if after != before:
        raise UsageError("a case cannot be added to it safely. Write spec.cases as a plain list, one `- name:` a case.")
    return added


def _value(mapping: Any, key: str) -> Any:
    return {name.value: value for name, value in mapping.value}[key]


def _in_flow(text: str, cases: yaml.SequenceNode, case: Mapping[str, Any]) -> str:
    place = cases.value[-1].end_mark.index if cases.value else cases.end_mark.index - 1
    return text[:place] + ", " * bool(cases.value) + json.dumps(case, ensure_ascii=False) + text[place:]


def _as_first(text: str, spec: yaml.MappingNode, case: Mapping[str, Any]) -> str:
    column = spec.value[0][0].start_mark.column
    for key, empty in spec.value:
        if key.value == "cases":
            text = text[: empty.start_mark.index].rstrip(" ") + text[empty.end_mark.index :]
            line_end = text.find("\n", key.end_mark.index) + 1 or len(text)
            return _inserted(text, line_end, column, as_yaml(case))
    return _at_the_end(text, spec, column, "cases:\n" + as_yaml(case))


def _at_the_end(text: str, block: yaml.Node, column: int, addition: str) -> str:
    end = block.end_mark
    place = end.index if end.index == len(text) else end.index - end.column
    lines = text[:place].splitlines(keepends=True)
    while not lines[-1].strip() or lines[-1][: column + 1].lstrip().startswith("#"):  # these belong to what follows
        place -= len(lines.pop())
    return _inserted(text, place, column, addition)


def _inserted(text: str, place: int, column: int, addition: str) -> str:
    lines = "\n" * (text[place - 1] != "\n") + textwrap.indent(addition, " " * column)
    return text[:place] + lines.replace("\n", "\r\n" if "\r\n" in text else "\n") + text[place:]
