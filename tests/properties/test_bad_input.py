"""No input to a parser gives a traceback."""

from contextlib import suppress

import pytest
from hypothesis import given
from properties import parsers
from support.examples import examples

from agenttest.checks import evaluate
from agenttest.evidence.observation import Observation, ToolCall, Tools


@pytest.fixture
def root(tmp_path):
    parsers.prepare(tmp_path)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("parser", parsers.DAMAGED, ids=lambda parser: parser.__name__)
def test_a_damaged_file_is_read_or_refused(parser, root):
    read = []

    @examples(150)
    @given(parsers.DAMAGED[parser])
    def read_or_refuse(data):
        with suppress(*parsers.REFUSALS):
            parser(data, root)
            read.append(data)

    read_or_refuse()
    assert read, "every input was refused, so nothing behind the parser was reached"


@pytest.mark.parametrize("duration", [10**400, float("nan"), -1], ids=["huge", "nan", "negative"])
@pytest.mark.parametrize("key", ["tool_call_latency_ms", "max_total_tool_time_hint_ms"])
def test_an_impossible_duration_in_an_event_is_not_known(key, duration):
    seen = Observation.of(tools=Tools([ToolCall("read", duration_ms=duration)], blind=None))
    assert "not known" in evaluate(f"benchmark.{key}", 5, seen).message
