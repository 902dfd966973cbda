"""Checking a tape or a lineage against its type loses nothing that it holds."""

import json

import pytest

from agenttest.errors import TapeError
from agenttest.tapes import lineage
from agenttest.tapes.markers import Markers
from agenttest.tapes.reader import read_tape
from agenttest.tapes.run_time import RunTime
from agenttest.tapes.writer import with_learnt, write_tape
from agenttest.wire.exchange import Exchange, Request

HEADER = {"dates": ["2031-03-14"], "machine": [], "clock": RunTime([(1.9e9, 1.9e9)], 0).as_json()}
LINEAGE = {
    "suite_name": "a",
    "provider": "b",
    "promoted_artifacts": [],
    "destination_tape": "c",
    "status": "fresh",
    "created_at": "2031-03-14T09:26:53Z",
}


def tape(body=b"{}", **fields):
    exchange = Exchange(Request("POST", "/v1/chat/completions", body), True, 200, [], bytearray(body), finished=True)
    return write_tape(HEADER | fields, [exchange], Markers({}))


def test_what_only_python_takes_for_json_is_read_back():
    body = b'{"\\ud800": "\\udfff", "a": NaN, "b": 1%s}' % (b"0" * 400)
    (taped,) = read_tape(tape(body, case="\ud800")).exchanges
    assert json.dumps(taped.request["json"]).encode() == body


def test_unknown_fields_of_a_header_are_kept_in_their_order():
    learnt = [{"shape": "number", "recorded": "12345", "where": "a"}]
    header = read_tape(with_learnt(tape(later={"a": 1}), learnt)).header
    assert list(header) == ["agenttest_tape", *HEADER, "later", "exchanges", "learnt"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"machine": [1]}, "machine"),
        ({"dates": ["soon"]}, "soon"),
        ({"learnt": [{"shape": "number"}]}, "recorded"),
        ({"learnt": [{"shape": "number", "recorded": "", "where": "a"}]}, "wrong type"),
        *(({"clock": {"spans": spans, "utc_offset": 0}}, "") for spans in ([], [[1]], [[0, 10**400]], [[0, 1e999]])),
    ],
)
def test_a_damaged_header_is_refused(fields, cause):
    with pytest.raises(TapeError, match=f"line 1 is damaged .*{cause}"):
        read_tape(tape(**fields))


def test_a_tape_with_no_clock_is_from_the_first_release():
    assert read_tape(write_tape({"dates": [], "machine": []}, [], Markers({}))).is_from_first_release
    assert not read_tape(tape()).is_from_first_release


def test_a_lineage_keeps_unknown_fields_and_odd_values_that_only_inform():
    edited = {"\udfff": 1, **LINEAGE, "model": "\ud800", "passes": "all", "behaviour": None}
    assert list(lineage.checked(edited).items()) == list(edited.items())


def test_the_type_of_a_lineage_and_its_schema_agree():
    properties = lineage.SCHEMA["properties"]
    assert lineage.Lineage.__annotations__.keys() == properties.keys()
    for name in ("agent", *(name for name, schema in properties.items() if schema.get("type") == "string")):
        with pytest.raises(TapeError, match=f"in its lineage, {name} is not text"):
            lineage.checked(LINEAGE | {name: 1})


def test_a_version_1_recording_that_learns_noise_becomes_version_2():
    recorded = write_tape(HEADER | {"agenttest_tape": 1}, [], Markers({}))
    learnt = [{"shape": "hex", "recorded": "0a1b2c3d", "where": "the result of bash"}]
    assert read_tape(recorded).header["agenttest_tape"] == 1
    assert read_tape(with_learnt(recorded, learnt)).header["agenttest_tape"] == 2
