"""What every assertion declares: the evidence that it needs, and how it is loosened."""

import re

import pytest
from support.project import REPOSITORY

from agenttest.checks import ASSERTIONS, evaluate
from agenttest.evidence.observation import Observation

HARD = [name for name, declared in ASSERTIONS.items() if declared.hard]


@pytest.mark.parametrize("name", HARD)
def test_it_is_unobserved_when_nothing_was_seen(name):
    assert evaluate(name, ASSERTIONS[name].sample.expected, Observation.of()).status == "unobserved"


@pytest.mark.parametrize("name", HARD)
def test_it_is_unobserved_without_any_one_thing_that_it_requires(name):
    declared = ASSERTIONS[name]
    assert evaluate(name, declared.sample.expected, Observation.of(**declared.sample.passes)).status == "passed"
    for needed in (field for field, required in declared.needs.items() if required):
        rest = {field: value for field, value in declared.sample.passes.items() if field != needed}
        result = evaluate(name, declared.sample.expected, Observation.of("look again", **rest))
        assert (result.status, result.message) == ("unobserved", "look again")


def test_each_needs_fields_of_the_observation():
    known = set(Observation.__struct_fields__)
    assert [name for name, declared in ASSERTIONS.items() if not set() < declared.needs.keys() <= known] == []


def test_an_observation_has_no_defaults():
    with pytest.raises(TypeError):
        Observation()


def test_each_id_is_spelt_once_in_the_source():
    source = "".join(path.read_text() for path in (REPOSITORY / "agenttest").rglob("*.py"))
    assert [name for name in ASSERTIONS if len(re.findall(f'"{re.escape(name)}"', source)) != 1] == []
