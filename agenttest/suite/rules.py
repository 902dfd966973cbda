"""Refusals that a schema cannot express. They run on invalid files too, so that all errors come at once."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from agenttest.checks import ASSERTIONS, needing
from agenttest.checks.judge import judge
from agenttest.checks.scope import roots, write_allowed
from agenttest.common import globs
from agenttest.common.project import file_name
from agenttest.common.values import as_dict, as_list
from agenttest.errors import did_you_mean
from agenttest.suite.agents import check_agent
from agenttest.suite.expect import written_assertions
from agenttest.suite.model import PROVIDERS
from agenttest.suite.schema import CASE
from agenttest.suite.services import check_services
from agenttest.suite.yaml_reader import Document, Location

_UNMISTAKABLE_ASSERTIONS = {
    declared.key for declared in ASSERTIONS.values() if re.search("must_|^no_|contain|_regex|_in_order", declared.key)
}
_UNRELATED_PATHS = ("a", ".b/c.d", "e/f/g/h.py")


def check_suite(document: Document) -> None:
    spec = as_dict(document.data).get("spec")
    if not isinstance(spec, dict):
        return
    if ("agent" in spec) == ("agent_name" in spec):
        document.complain(("spec",), "a suite needs either 'agent' or 'agent_name', and not both.")
    check_agent(document, spec.get("agent"), ("spec", "agent"))
    _check_ignored(document, spec.get("agent"), ("spec", "agent"))
    for block, noun in (("models", "model"), ("cases", "case")):
        _check_names(document, spec.get(block), ("spec", block), noun)
    for block in ("models", "other_models"):
        for index, model in enumerate(as_list(spec.get(block))):
            _check_model(document, as_dict(model), ("spec", block, index))
    _check_other_models(document, spec)
    _check_model(document, as_dict(spec.get("judge")), ("spec", "judge"))
    _check_model(document, as_dict(spec.get("user")), ("spec", "user"))
    _check_ignored(document, spec.get("workspace"), ("spec", "workspace"))
    for index, case in enumerate(as_list(spec.get("cases"))):
        if isinstance(case, dict):
            _check_case(document, case, ("spec", "cases", index))
    check_services(document, spec, _selectors(spec))


def _selectors(spec: dict[str, Any]) -> Iterator[tuple[Any, Location]]:
    for index, case in enumerate(map(as_dict, as_list(spec.get("cases")))):
        lists: list[tuple[Any, Location]] = [(case.get("stubs"), ("stubs",))]
        for keys, part in _parts(case):
            for assertion_id, expected, place in written_assertions(keys.get("expect")):
                if assertion_id in ASSERTIONS and needing("requests", [assertion_id]):
                    lists.append((expected, (*part, "expect", *place)))
        for entries, place in lists:
            yield from ((entry, ("spec", "cases", index, *place, n)) for n, entry in enumerate(as_list(entries)))


def _check_names(document: Document, entries: Any, location: Location, noun: str) -> None:
    first: dict[str, tuple[str, int]] = {}
    for index, entry in enumerate(as_list(entries)):
        name = as_dict(entry).get("name")
        if not isinstance(name, str):
            continue
        other, other_index = first.setdefault(file_name(name).casefold(), (name, index))
        if other_index != index:
            clash = "is repeated" if other == name else f"would share its files with '{other}'"
            _, line = document.place((*location, other_index, "name"))
            document.complain(
                (*location, index, "name"), f"the {noun} name '{name}' {clash} (line {line}). Rename one."
            )


def _check_other_models(document: Document, spec: dict[str, Any]) -> None:
    names = [as_dict(model).get("name") for model in as_list(spec.get("models"))]
    for index, model in enumerate(as_list(spec.get("other_models"))):
        if (name := as_dict(model).get("name")) and name in names:
            message = f"the model '{name}' has an entry already, so this one would never be used. Keep one."
            document.complain(("spec", "other_models", index, "name"), message)
        names.append(name)


def _check_model(document: Document, model: dict[str, Any], location: Location) -> None:
    provider = model.get("provider")
    if isinstance(provider, str) and provider not in PROVIDERS and "endpoint" not in model:
        message = f"the provider '{provider}' is not known.{did_you_mean(provider, PROVIDERS)} Or add an 'endpoint'."
        document.complain((*location, "provider"), message)


def _check_ignored(document: Document, workspace: Any, location: Location) -> None:
    if _covers_every_file(as_dict(workspace).get("ignore_changes")):
        message = "'ignore_changes' covers every file, so a check on changes cannot fail. Name what may change."
        document.complain((*location, "ignore_changes"), message)


def _check_case(document: Document, case: dict[str, Any], location: Location) -> None:
    overrides = as_dict(case.get("overrides"))
    _check_model(document, as_dict(overrides.get("model")), (*location, "overrides", "model"))
    _check_ignored(document, overrides.get("workspace"), (*location, "overrides", "workspace"))
    for block in ("context", "overrides", "requires"):
        _check_open_block(document, as_dict(case.get(block)), (*location, block))

    _check_turns(document, case, location)
    written = [pair for keys, place in _parts(case) for pair in _checked_expect(document, keys, (*location, *place))]
    # An unknown key has its own message, and is probably the assertion that was meant.
    understood = all(key in ASSERTIONS for key, _ in written) and case.keys() <= CASE["properties"].keys()
    if understood and not any(_can_fail(key, expected) for key, expected in written):
        message = (
            f"the case '{case.get('name')}' has no hard assertion, so it would check nothing. "
            "Add one, such as expect: {outcome: {must_succeed: true}}."
        )
        document.complain(location, message)


def _parts(case: dict[str, Any]) -> list[tuple[dict[str, Any], Location]]:
    """Whatever can have an `expect`, with its place in the case."""
    return [(case, ()), *((as_dict(turn), ("turns", index)) for index, turn in enumerate(as_list(case.get("turns"))))]


def _checked_expect(document: Document, keys: dict[str, Any], location: Location) -> Iterable[tuple[str, Any]]:
    written: dict[str, Any] = {}
    for assertion_id, expected, place in written_assertions(keys.get("expect")):
        where = (*location, "expect", *place)
        if assertion_id in written:
            document.complain(where, f"{assertion_id} is given twice. Keep one.")
        if assertion_id == judge.id and "judge" not in document.data["spec"]:
            document.complain(
                where, "'judge' rubrics need a model to judge them. Add spec.judge: {name: ..., provider: ...}."
            )
        if assertion_id == roots.id and "turns" in location:
            document.complain(
                where, "all turns share their 'roots'. Move it to the case; a turn's checks then see them."
            )
        written[assertion_id] = expected
    return written.items()


def _check_turns(document: Document, case: dict[str, Any], location: Location) -> None:
    if ("prompt" in case) == ("turns" in case):
        document.complain(location, "a case needs 'prompt', or else 'turns', and not both.")
    for turn, place in _parts(case)[1:]:
        if ("prompt" in turn) == ("simulate" in turn):
            document.complain((*location, *place), "a turn needs either 'prompt' or 'simulate', and not both.")
        elif "simulate" in turn and "user" not in document.data["spec"]:
            message = "'simulate' needs a model to play the user. Add spec.user: {name: ..., provider: ...}."
            document.complain((*location, *place, "simulate"), message)


def _can_fail(key: str, expected: Any) -> bool:
    if key == write_allowed.id:  # with roots, it is `roots` that can fail
        return not _covers_every_file(expected)
    return ASSERTIONS[key].hard and ASSERTIONS[key].is_set(expected)


def _covers_every_file(patterns: Any) -> bool:
    texts = [
        pattern.removeprefix("${workspace}").lstrip("/") if pattern.endswith("**") else pattern
        for pattern in as_list(patterns)
        if isinstance(pattern, str)
    ]
    return (
        bool(texts)
        and not any(text.startswith("!") for text in texts)
        and all(map(globs.matcher(texts), _UNRELATED_PATHS))
    )


def _check_open_block(document: Document, block: dict[str, Any], location: Location) -> None:
    """These blocks take any key, so a slip of the finger or of indentation would otherwise go unnoticed."""
    known = CASE["properties"][location[-1]]["properties"]
    for key in block.keys() - known.keys():
        value, where = block[key], (*location, key)
        inner = {f"{key}.{name}" for name in as_dict(value)}
        of_case = key in CASE["properties"] and location[-1] == "overrides"
        if of_case or key in ("expect", "model_script", "interaction_script"):
            document.complain(where, f"'{key}' is indented under '{location[-1]}'. Move it out to the case.")
        elif inner & ASSERTIONS.keys() or key in _UNMISTAKABLE_ASSERTIONS:
            document.complain(where, f"'{key}' holds assertions under '{location[-1]}'. Move it under 'expect'.")
        elif close := get_close_matches(key, [*known, "expect"], n=1, cutoff=0.82):
            document.complain(where, f"unknown key '{key}'. Did you mean '{close[0]}'?")
