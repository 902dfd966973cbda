"""The quick pass agrees with jsonschema: it never waves through what jsonschema refuses."""

from properties import generate, samples

from agenttest.common.precheck import plainly_fits
from agenttest.suite.schema import AGENT, SUITE
from agenttest.suite.validation import has_format, validator_class


def test_precheck_says_yes_only_where_jsonschema_does():
    verdicts = set()
    for schema, valid in ((SUITE, samples.SUITES), (AGENT, samples.AGENTS)):
        validator = validator_class()(schema)
        assert all(plainly_fits(schema, value, has_format) == validator.is_valid(value) for value in valid)
        for rng in generate.seeds(600):
            value = generate.mutated(rng, rng.choice(valid))
            verdicts.add(fits := plainly_fits(schema, value, has_format))
            assert not fits or validator.is_valid(value)
    assert verdicts == {True, False}


def test_an_unknown_keyword_is_left_to_jsonschema():
    assert plainly_fits({"type": "array"}, [1, 1], has_format)
    assert not plainly_fits({"type": "array", "uniqueItems": True}, [1, 1], has_format)
