"""The quick pass agrees with jsonschema: it never waves through what jsonschema refuses."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from properties import samples
from properties.strategies import mutated
from support.examples import examples

from agenttest.common.precheck import plainly_fits
from agenttest.suite.schema import AGENT, SUITE
from agenttest.suite.validation import has_format, validator_class


@pytest.mark.slow
@pytest.mark.parametrize(
    ("schema", "valid"), [(SUITE, samples.SUITES), (AGENT, samples.AGENTS)], ids=["suite", "agent"]
)
def test_precheck_says_yes_only_where_jsonschema_does(schema, valid):
    validator, verdicts = validator_class()(schema), set()
    assert all(plainly_fits(schema, value, has_format) == validator.is_valid(value) for value in valid)

    @examples(600)
    @given(st.sampled_from(valid).flatmap(mutated))
    def agree(value):
        verdicts.add(fits := plainly_fits(schema, value, has_format))
        assert not fits or validator.is_valid(value)

    agree()
    assert verdicts == {True, False}


def test_an_unknown_keyword_is_left_to_jsonschema():
    assert plainly_fits({"type": "array"}, [1, 1], has_format)
    assert not plainly_fits({"type": "array", "uniqueItems": True}, [1, 1], has_format)
