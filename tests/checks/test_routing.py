"""Routing assertions, both ways."""

import pytest

AGENT = """
    for route in PROMPT.split():
        event("route", route=route, family="investigation" if route == "explain" else "change", decided_by="keywords")
"""


@pytest.mark.slow
def test_routing_assertions_judge_the_routes_taken(project):
    table = {
        "route": ("explain", {"route": "explain"}, "passed"),
        "other_route": ("edit", {"route": "explain"}, "assertion"),
        "part_of_a_route": ("explain", {"route": "plain"}, "assertion"),
        "glob": ("explain", {"route": "ex*"}, "passed"),
        "one_of": ("edit", {"route": ["explain", "edit"]}, "passed"),
        "none_of": ("debug", {"route": ["explain", "edit"]}, "assertion"),
        "last_route": ("edit explain", {"route": "explain"}, "passed"),
        "earlier_route": ("explain edit", {"route": "explain"}, "assertion"),
        "family": ("edit explain", {"family": "invest*"}, "passed"),
        "other_family": ("explain edit", {"family": "investigation"}, "assertion"),
        "decided_by": ("edit", {"decided_by": "keywords"}, "passed"),
        "decided_otherwise": ("edit", {"decided_by": "model"}, "assertion"),
        "avoided": ("explain debug", {"must_not_route": ["edit"]}, "passed"),
        "visited_on_the_way": ("edit explain", {"must_not_route": ["ed*"]}, "assertion"),
        "sequence": ("debug edit", {"sequence": ["debug", "edit"]}, "passed"),
        "sequence_with_a_gap": ("debug explain edit", {"sequence": ["debug", "edit"]}, "passed"),
        "sequence_reversed": ("edit debug", {"sequence": ["debug", "edit"]}, "assertion"),
        "sequence_unfinished": ("debug", {"sequence": ["debug", "debug"]}, "assertion"),
        "no_route_seen": (" ", {"route": "*"}, "unobserved"),
        "no_route_to_forbid": (" ", {"must_not_route": ["edit"]}, "unobserved"),
        "no_sequence_seen": (" ", {"sequence": ["edit"]}, "unobserved"),
    }
    project.suite(
        project.agent(AGENT),
        *({"name": name, "prompt": taken, "expect": {"routing": keys}} for name, (taken, keys, _) in table.items()),
    )
    result = project.cli("run")
    assert result.outcomes == {name: outcome for name, (*_, outcome) in table.items()}
    assert result.cases["last_route"]["route"] == "explain"
    assert result.cases["no_route_seen"]["route"] is None
