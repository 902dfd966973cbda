"""A tape from before version 3 has one mask for every key."""

import json

from agenttest.matching.player import Player
from agenttest.secrets.finder import Finder
from agenttest.secrets.redactor import Redactor
from agenttest.suite.model import MatchRules
from agenttest.tapes.markers import Markers
from agenttest.tapes.older_keys import OlderKeys
from agenttest.tapes.reader import read_tape
from agenttest.tapes.writer import write_tape
from agenttest.wire.exchange import Destination, Exchange, Request


def login(key, password, token="kept-as-it-was-1"):
    body = json.dumps({"password": password, "token": token}).encode()
    return Request("POST", f"/login?key={key}", body, to=Destination("service", "shop"))


def test_it_is_compared_on_what_it_holds():
    recorded = Exchange(login("invoices-march-acme", "postgres"), False, 200, [], bytearray(b"{}"), finished=True)
    masking = Markers({}, masked=["invoices-march-acme", "postgres"])
    tape = read_tape(write_tape({"agenttest_tape": 2, "dates": [], "machine": []}, [recorded], masking))

    def plays(request):
        markers = Markers({}, replayed=OlderKeys(tape, Redactor(finder=Finder())))
        return Player(tape, MatchRules(), markers).play(request, True) is not None

    assert plays(login("invoices-march-acme", "postgres"))
    assert plays(login("another-made-up-key", "another-word"))
    assert not plays(login("invoices-march-acme", "postgres", token="changed-since-then-2"))
