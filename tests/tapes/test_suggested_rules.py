"""The rule that a miss suggests is made from two runs. It fits later runs too, and hides no other change."""

import random
import re
import string
import uuid

import pytest
import yaml

from agenttest.matching.suggestion import suggested_rule
from agenttest.transcript.diff import Author, Difference

RESULT = Author("result", ("create",))
TICKET = "ticket {} in {}s, visit {} today"
FIRST, SECOND = "6a17b9af-5b56-4643-9037-cdff7c240d49", "949bb22e-8ebc-427e-a828-c49bdd42c7bc"
LATER = "0c1d2e3f-a4b5-4c6d-be7f-8a9b0c1d2e3f"
COINCIDENCES = {
    "a part of both ids is all digits": (
        TICKET.format(FIRST, "0.3461", 1),
        TICKET.format("c9546b43-9f9d-4129-8a44-9ebe89d9bf02", "0.6125", 2),
        TICKET.format(LATER, "0.0007", 3),
    ),
    "both ids share a part": (
        TICKET.format(FIRST, "0.3461", 1),
        TICKET.format("c9546b43-5b56-4f29-8a44-9ebe89d9bf02", "0.6125", 2),
        TICKET.format(LATER, "0.0007", 3),
    ),
    "both runs took equally long": (
        TICKET.format("56b09f36-f364-43b8-a261-694fb839b1dc", "0.9465", 1),
        TICKET.format("949bb22e-8ebc-427e-9828-c49bdd42c7bc", "0.9465", 2),
        TICKET.format(LATER, "0.0007", 3),
    ),
    "an id with a prefix": (f"made job_{FIRST}", "made job_c9546b43-9f9d-4129-8a44-9ebe89d9bf02", f"made job_{LATER}"),
    "the same minute": ("seen at 09:26:53", "seen at 09:26:58", "seen at 10:01:02"),
    "the same day": ("seen 2031-03-14T09:26:53Z", "seen 2031-03-14T09:27:01Z", "seen 2031-04-22T17:05:11Z"),
    "hashes with no letter": ("built 4071935 today", "built 8820146 today", "built c3fa09e today"),
    "names with no dash": ("key Xq7Lp2Zr9TkW set", "key m4Hs8VbN1cYd set", "key R5-jw0Gf_u3E set"),
}


def rule_for(recorded, sent, source=RESULT):
    return yaml.safe_load(suggested_rule(Difference(("json", "content"), recorded, sent, source)))


def passes(recorded, sent, later, source=RESULT):
    (rule,) = rule_for(recorded, sent, source)["normalize"]
    return re.sub(rule["pattern"], rule["replace"], later) == re.sub(rule["pattern"], rule["replace"], recorded)


@pytest.mark.parametrize("name", COINCIDENCES)
def test_what_two_runs_share_by_chance_is_not_asked_of_the_next(name):
    assert passes(*COINCIDENCES[name])


def test_the_rule_fits_generated_values():
    chance = random.Random(0)

    def result(visit):
        ticket = uuid.UUID(int=chance.getrandbits(128), version=4)
        commit = "".join(chance.choices(string.hexdigits[:16], k=7))
        return f"{TICKET.format(ticket, f'{chance.random():.1f}', visit)} at {commit}"

    for _ in range(200):
        results = result(1), result(2), result(30)
        assert passes(*results), results


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (LATER, "was-not-made-at-all"),
        (LATER, "none"),
        ("20.50", "20.60"),
        ("2.5s", "9.5s"),
        ("visit 3", "visit refused"),
        ("today", "tomorrow"),
        ("paid", "unpaid"),
    ],
)
def test_the_rule_hides_no_other_change(old, new):
    result = "ticket {} for 20.50, retry in 2.5s, visit {} today, paid".format
    recorded, sent, later = result(FIRST, 1), result(SECOND, 2), result(LATER, 3)
    assert passes(recorded, sent, later)
    assert not passes(recorded, sent, later.replace(old, new))


def test_a_time_in_a_prompt_is_not_taken_for_a_measured_one():
    prompt = "Answer in {}s, visit {}".format
    assert passes(prompt("0.5", 1), prompt("0.5", 2), prompt("0.5", 3), Author("system"))
    assert not passes(prompt("0.5", 1), prompt("0.5", 2), prompt("9.5", 3), Author("system"))


@pytest.mark.parametrize(("recorded", "sent"), [(FIRST, SECOND), ("1", "2"), ("one line", "two\nlines")])
def test_no_pattern_is_suggested_without_a_word_that_stays(recorded, sent):
    assert rule_for(recorded, sent) == {"ignore_results": ["create"]}


def test_one_rule_covers_every_place_of_a_request():
    places = [("session A7K2 began", "session Q9X1 began"), ("made\nticket A7K2", "made\nticket Q9X1")]
    differences = [Difference(("json", "content"), old, new, RESULT) for old, new in places]
    rules = yaml.safe_load(suggested_rule(differences[0], differences))["normalize"]
    assert [re.findall(rule["pattern"], "session 0042 began\nticket 0042") for rule in rules] == [["0042"]] * 2
