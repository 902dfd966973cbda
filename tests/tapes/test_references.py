import json

import pytest

from agenttest.matching.matcher import Matcher
from agenttest.suite.agents import build_agent
from agenttest.tapes.host import HostMask
from agenttest.tapes.markers import Markers
from agenttest.tapes.stored import stored_request
from agenttest.wire.exchange import Request


@pytest.mark.parametrize(
    ("item", "matches"), [({"role": "user", "content": "hi"}, True), ({"type": "item_reference"}, False), ({}, False)]
)
def test_an_items_id_is_noise_unless_it_stands_for_the_item(item, matches):
    def key(item_id):
        request = Request("POST", "/v1/responses", json.dumps({"input": [{**item, "id": item_id}]}).encode())
        return matcher.fingerprint(stored_request(request, here)).key

    here = Markers({})
    matcher = Matcher(build_agent("a", {"command": ["a"]}).rules, here, HostMask(set(), set()))
    assert (key("msg_1") == key("msg_2")) == matches
