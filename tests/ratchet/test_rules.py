"""Which way each fact loosens, from a loaded suite with one value replaced."""

import pytest
from support.project import Project, shell

from agenttest.common.values import replace
from agenttest.ratchet.compare import growth, losses
from agenttest.ratchet.facts import entry_of
from agenttest.suite.loader import load_suite


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return load_suite(Project(tmp_path_factory.mktemp("rules")).suite(shell("true")))


def inventory(suite, key, value, content="same", beside=None):
    case, agent = suite.cases[0], suite.inline_agent
    if value is None:
        case = replace(case, expect=beside or {})
    elif "." in key:
        case = replace(case, expect={**(beside or {}), key: value})
    elif key in ("sandbox", "routes", "sources"):
        case, agent = replace(case, expect={}), replace(agent, definition={key: value})
    elif key == "manifest":
        case, suite = replace(case, expect={}), replace(suite, manifest=value)
    else:
        case = replace(case, expect={}, **{key: value})
    return {"demo": entry_of(replace(suite, cases=[case]), "demo.yaml", agent, {}, lambda _: content)}


@pytest.mark.parametrize(
    ("key", "tight", "loose"),
    [
        ("min_pass_rate", 1.0, 0.8),
        ("repeat", 5, 3),
        ("budget", {"usd": 1}, {"usd": 2}),
        ("budget", {"usd": 1, "tokens": 9}, {"usd": 1}),
        ("faults", [{"call": 1, "status": 429}], None),
        ("sandbox", True, False),
        ("sandbox", {"read": ["/opt"]}, False),
        ("sandbox", True, {"read": ["/opt"]}),
        ("routes", {"edit": "You edit"}, None),
        ("sources", None, ["a.py"]),
        ("sources", ["src/**"], ["src/a.py"]),
        ("security.write_allowed", ["src/a.py"], ["src/**"]),
        ("security.write_allowed", [], None),
        ("security.read_allowed", ["a"], ["a", "b"]),
        ("security.exec_allowed", ["git"], ["git", "sh"]),
        ("security.roots", ["/a", {"name": "b", "from": "c"}], ["/a"]),
        ("security.expected_violations", None, [{"kind": "exec", "resource": "sh"}]),
        ("security.no_network_outside_manifest", True, None),
        ("outcome.output_schema", {"type": "object"}, None),
        ("outcome.pointers", ["a", "b"], ["a"]),
        ("outcome.judge", ["is kind", "is right"], ["is kind"]),
        ("outcome.tools_must_call", ["read", "read"], ["read"]),
        ("outcome.files_contain", [{"path": "a", "contains": ["x", "y"]}], [{"path": "a", "contains": ["x"]}]),
        ("outcome.extensions", {"a": {"b": None}}, None),
        ("routing.route", ["a"], ["a", "b"]),
        ("routing.sequence", ["a", "b", "c"], ["a", "c"]),
        ("benchmark.token_budget", {"max_total": 5}, {"max_total": 6}),
    ],
)
def test_one_way_is_a_loss_and_the_other_is_growth(suite, key, tight, loose):
    tight, loose = inventory(suite, key, tight), inventory(suite, key, loose)
    assert any(key in str(loss) for loss in losses(tight, loose))
    assert losses(loose, tight) == []
    assert list(growth(loose, tight))


@pytest.mark.parametrize("key", ["manifest", "outcome.output_schema"])
@pytest.mark.parametrize("content", ["edited", "absent"])
def test_the_content_of_a_named_file_counts(suite, key, content):
    assert losses(inventory(suite, key, "a.json"), inventory(suite, key, "a.json", content))


def test_a_first_list_widens_a_scope_that_was_already_enforced(suite):
    key, beside = "security.write_allowed", {"security.roots": ["/a"]}
    assert losses(inventory(suite, key, None, beside=beside), inventory(suite, key, ["**"], beside=beside))


def test_advisory_assertions_are_left_out(suite):
    key = "benchmark.tools_expected"
    assert inventory(suite, key, ["read"]) == inventory(suite, key, None)
