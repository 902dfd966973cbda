"""A key that nobody classified is guarded by the ratchet, and makes a tape stale."""

import pytest

from agenttest.common.project import Project
from agenttest.common.shapes import TEXT
from agenttest.plan.inputs import case_parts_in
from agenttest.plan.options import RunOptions
from agenttest.plan.planner import make_plan
from agenttest.ratchet.compare import losses
from agenttest.ratchet.facts import entry_of
from agenttest.suite.roles import Role, with_role
from agenttest.suite.schema import CASE, SUITE

BLOCKS = {
    "case": (CASE, lambda keys: ([keys], {})),
    "setup": (CASE["properties"]["setup"], lambda keys: ([{"setup": keys}], {})),
    "spec": (SUITE["properties"]["spec"], lambda keys: ([], keys)),
}


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize(
    ("role", "lost", "stale"), [(None, True, True), (Role.GUARDED, True, False), (Role.HARMLESS, False, False)]
)
@pytest.mark.parametrize("edit", [({"novel": "a"}, {"novel": "b"}), ({"novel": "a"}, {}), ({}, {"novel": "a"})])
def test_what_editing_a_new_key_means(project, monkeypatch, block, role, lost, stale, edit):
    schema, place = BLOCKS[block]
    monkeypatch.setitem(schema["properties"], "novel", with_role(role, TEXT) if role else TEXT)

    def state(keys):
        cases, spec = place(keys)
        project.suite({"command": ["true"]}, *cases, **spec)
        (planned,) = make_plan(Project(project.root), RunOptions()).cases
        return {"demo": entry_of(planned.suite, "demo", planned.agent, {}, str)}, case_parts_in(planned.inputs)

    (before, then), (after, now) = map(state, edit)
    assert (bool(losses(before, after)), then != now) == (lost, stale)


@pytest.mark.parametrize(("turn", "stale"), [({"simulate": {"goal": "A refund"}}, True), ({"prompt": "Hi"}, False)])
def test_another_model_as_the_user_makes_a_tape_stale_where_it_speaks(project, turn, stale):
    def parts(user):
        project.suite({"command": ["true"]}, {"turns": [turn]}, user=user)
        (planned,) = make_plan(Project(project.root), RunOptions()).cases
        return case_parts_in(planned.inputs)

    assert (parts("small") != parts("large")) == stale
