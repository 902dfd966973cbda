"""A back reference stands only for a value that is written the same."""

import json

from agenttest.tapes.sharing import Packer, Unpacker


def test_values_that_are_nearly_alike_are_not_shared():
    values = [None, [], {}, "", "null", "list", [[]], [None], 0, False, 0.0]
    lines = [{"message": {"text": "x" * 300, "calls": value}} for value in values]
    packer, unpacker = Packer(), Unpacker()
    assert json.dumps([unpacker.unpack(packer.pack(line)) for line in lines]) == json.dumps(lines)
