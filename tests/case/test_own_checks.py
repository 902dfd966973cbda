"""`outcome.python` and AGENTTEST_RESULT."""

import json

import pytest
from support.project import shell
from support.upstream import completion

from agenttest.boundary.probe import why_not
from agenttest.checks.python_data import data_of
from agenttest.checks.python_slips import slips_in
from agenttest.checks.python_source import sources_of
from agenttest.common import limits

pytestmark = pytest.mark.slow
ECHO = shell('echo "$1"; touch made.txt')
SANDBOX = [False, pytest.param(True, marks=pytest.mark.skipif(bool(why_not(confined=True)), reason="no sandbox here"))]


def checking(*names, **keys):
    return {"expect": {"outcome": {"python": [f"checks:{name}" for name in names]}}, **keys}


BODIES = {
    "none": ("passed", "assert r['output'] == 'hello\\n' and r['changed_files'] == ['made.txt']"),
    "true": ("passed", "print(r); return os.path.exists(r['workspace'] + '/made.txt')"),
    "one_turn": ("passed", "return r['turns'] == [{'prompt': 'hello', 'output': 'hello\\n'}]"),
    "false": ("assertion", "return False"),
    "asserts": ("assertion", "assert 'bye' in r['output'], 'no fare' + 'well'"),
    "prints": ("assertion", "os.write(1, b'agenttest verdict: [true, \"\", []]\\n'); return False"),
    "truthy": ("unobserved", "return 1"),
    "generator": ("unobserved", "yield"),
    "exits": ("unobserved", "sys.exit(0)"),
    "dies": ("unobserved", "os._exit(0)"),
    "skips": ("unobserved", "import pytest; pytest.skip()"),
    "raises": ("unobserved", "import no_such_module"),
    "index": ("unobserved", "r['tool_calls']"),
    "get": ("unobserved", "assert not r.get('row')"),
    "typo": ("unobserved", "assert not r.get('tool_call')"),
    "items": ("unobserved", "list(r.items())"),
    "stars": ("unobserved", "{**r}"),
    "copied": ("unobserved", "dict(r)"),
    "searched": ("unobserved", "assert 'delete' not in str(r)"),
    "as_message": ("assertion", "assert not r['output'], r"),
    "tested": ("unobserved", "assert 'row' not in r"),
    "caught": ("unobserved", "with contextlib.suppress(BaseException): r['row']"),
}


def test_only_none_and_true_pass(project):
    functions = "".join(f"def {name}(r):\n    {body}\n" for name, (_, body) in BODIES.items())
    more = "async def later(r):\n    assert not r['output']\ndef spoils(r):\n    r['changed_files'].clear()\n"
    project.write("checks.py", f"import contextlib, os, sys\n{functions}{more}")
    cases = [checking(name, name=name) for name in (*BODIES, "later")]
    project.suite({**ECHO, "env": {"PYTHONOPTIMIZE": "1"}}, *cases, checking("spoils", "none", name="apart"))
    result = project.cli("run")
    wanted = {name: outcome for name, (outcome, _) in BODIES.items()}
    assert result.outcomes == {**wanted, "later": "assertion", "apart": "passed"}
    assert (
        "checks.py:11: assert 'bye' in r['output'], 'no fare' + 'well'\nno farewell" in result.cases["asserts"]["error"]
    )


ELSEWHERE = """
def imported(r):
    return re.search("bye", r["output"])
"""
STYLES = """
import asyncio, functools, re, threading
from elsewhere import imported

def wrapping(check):
    @functools.wraps(check)
    def wrapper(r):
        return check(r)
    return wrapper
def bare(check):
    def wrapper(r):
        return check(r)
    return wrapper
def dropping(check):
    def wrapper(r):
        check(r)
    return wrapper
def says(word, r):
    assert word in r["output"]
def made(test):
    def check(r):
        assert test(r)
    return check
async def never(r):
    assert not r

def searches(r):
    return re.search("bye", r["output"])
def loops(r):
    for word in r["output"].split():
        if word == "bye":
            return True
@wrapping
def wrapped(r):
    return re.search("bye", r["output"])
@dropping
def dropped(r):
    return "bye" in r["output"]
@dropping
def yields(r):
    yield
async def later(r):
    return re.search("bye", r["output"])
short = lambda r: re.search("bye", r["output"])
def in_a_thread(r):
    thread = threading.Thread(target=says, args=("bye", r))
    thread.start()
    thread.join()
def forgets_await(r):
    assert never(r)

@wrapping
@bare
def sound_decorated(r):
    assert "hello" in r["output"]
def sound_early(r):
    def said(word):
        return word in r["output"]
    if said("bye"):
        return None
    assert said("hello")
class Polite:
    def __call__(self, r):
        assert "hello" in r["output"]
sound_object = Polite()
sound_partial = functools.partial(says, "hello")
sound_made = made(lambda r: "hello" in r["output"])
"""


def test_none_holds_only_for_a_check_that_never_returns_a_value(project):
    project.write("checks.py", STYLES)
    project.write("elsewhere.py", f"import re{ELSEWHERE}")
    slips = ["imported", "searches", "loops", "wrapped", "dropped", "yields", "later", "short", "in_a_thread"]
    sound = ["sound_decorated", "sound_early", "sound_object", "sound_partial", "sound_made"]
    project.suite(ECHO, checking(*slips), checking("forgets_await"), checking(*sound))
    result = project.cli("run")
    assert list(result.outcomes.values()) == ["assertion", "unobserved", "passed"], result.text
    message = result.cases["case1"]["assertions"][0]["message"]
    assert [name for name in slips if f"checks:{name}: it returned None" not in message] == ["in_a_thread"]
    assert "checks:in_a_thread: checks.py" in message


def test_a_test_that_cannot_fail_is_refused_before_anything_runs(project):
    slips = ["assert (r, 'why')", "assert (x for x in r)", "assert [x > 1 for x in r]", "assert f'no {r}'"]
    slips += ["assert r == 'a' or 'b'", "r == 1", "r == 1, 'why'", "r and r > 1", "all(r)", "re.search('a', r)"]
    sound = ["assert (r), 'why'", "assert [x for x in r if x]", "assert r or r.x", "r or fail()", "assert r == (1, 2)"]
    assert [line for line in [*slips, *sound] if list(slips_in(line.encode(), True))] == slips
    project.write("checks.py", "from helpers import polite")
    project.write("helpers.py", "def polite(r):\n    assert (r['output'] == 'bye', 'rude')\n")
    project.suite(ECHO, checking("polite"))
    for command in ("validate", "run"):
        result = project.cli(command)
        assert (result.code, result.folder) == (2, None)
        assert "helpers.py:2: this `assert` is always true" in result.text


@pytest.mark.parametrize("sandbox", SANDBOX)
def test_what_the_agent_plants_is_not_run(project, sandbox):
    project.write("checks.py", "import helper\ndef strict(r):\n    return helper.OK\ndef fine(r): ...\n")
    project.write("helper.py", "OK = False")
    plant = "echo 'strict = lambda r: True' > checks.py; echo OK = True > helper.py; echo 'exit(3)' > sitecustomize.py"
    agent = shell(plant, env={"PYTHONPATH": ".:${workspace}"}, sandbox=sandbox)
    step = {"verify": {"steps": [{"command": 'grep -q helper.py "$AGENTTEST_RESULT"'}]}}
    project.suite(agent, checking("strict"), checking("fine"), {"expect": step})
    assert list(project.cli("run").outcomes.values()) == ["assertion", "passed", "passed"]


def test_a_check_runs_as_it_was_before_the_agent(project):
    path = project.write("checks.py", "def strict(r): return False")
    project.suite(shell(f"echo 'def strict(r): return True' > {path}"), checking("strict"))
    assert project.cli("run").outcomes == {"case1": "assertion"}


def test_a_check_that_hangs_is_unobserved(project, monkeypatch):
    import agenttest

    monkeypatch.setattr(limits, "LEAST_STEP_SECONDS", 0)
    monkeypatch.chdir(project.root)
    project.write("checks.py", "import time\ndef hangs(r): time.sleep(60)")
    project.suite(ECHO, checking("hangs", timeout="2s"))
    agenttest.run()
    (report,) = project.root.glob(".agenttest/runs/2*/report.json")
    assert "still running after 2s" in json.loads(report.read_text())["cases"][0]["error"]


def test_turns_and_the_result_file(project):
    project.write(
        "checks.py",
        """
        def first(r):
            assert r["tool_calls"] == [] and len(r["turns"]) == 1
        def whole(r):
            assert [turn["output"].strip() for turn in r["turns"]] == ["one", "two"]
        """,
    )
    script = """
        import json, os
        assert set(json.load(open(os.environ["AGENTTEST_RESULT"]))) == {
            "output", "tool_calls", "changed_files", "requests", "turns", "workspace"
        }
    """
    project.write("keys.py", script)
    spoil = {"command": 'echo "$AGENTTEST_RESULT" > where; echo {} > "$AGENTTEST_RESULT"'}
    first = {"python": ["checks:first"], "verify": {"steps": [spoil], "script": "keys.py"}}
    agent = project.agent(
        """
        assert "AGENTTEST_RESULT" not in os.environ
        assert not (os.path.exists("where") and os.path.exists(open("where").read().strip()))
        print(chat()["content"])
        """
    )
    turns = [{"prompt": "a", "expect": first}, {"prompt": "b"}]
    replies = [{"say": "one"}, {"say": "two"}]
    project.suite(agent, checking("whole", turns=turns, model_script=replies))
    project.ok("run")


def test_cut_output_is_not_handed_over(project):
    project.write("checks.py", "def output(r): r['output']\ndef turns(r): r['turns']")
    project.suite(shell(f"head -c {limits.OUTPUT_BYTES + 9} /dev/zero"), checking("output"), checking("turns"))
    assert set(project.cli("run").outcomes.values()) == {"unobserved"}


@pytest.mark.parametrize(
    ("source", "words"),
    [(None, "has no checks.py"), ("def is_polit(r): ...", "Did you mean 'is_polit'"), ("def (", "not valid Python")],
)
def test_a_check_that_does_not_exist_is_refused_before_the_run(project, source, words):
    if source:
        project.write("checks.py", source)
    project.suite(ECHO, checking("is_polite"))
    for command in ("run", "validate"):
        result = project.cli(command)
        assert (result.code, result.folder) == (2, None) and words in result.text


def test_an_edited_check_is_noticed_and_leaves_the_tape_fresh(project, upstream):
    project.write("checks.py", "from rules import LEAST\ndef long(r): return len(r['output']) > LEAST")
    project.write("rules.py", "LEAST = 2")
    upstream.replies = [completion("hello")]
    agent = project.agent("print(chat()['content'])", sources=["agent.py"])
    project.suite(agent, checking("long"), models=[{"name": "small", "endpoint": upstream.url}])
    project.ok("run")
    project.ok("promote", "--all")
    project.commit()
    project.ok("ratchet", "--update")
    project.commit()
    before = project.ok("run").folder
    project.write("rules.py", "LEAST = 0")
    assert "the source of the checks changed (rules.py)" in project.cli("verify").text
    project.commit()
    for base in ((), ("--base", "HEAD~1")):
        gate = project.cli("ratchet", *base)
        assert gate.code == 1 and "rules.py" in gate.text
    after = project.ok("run")
    assert (after.case["mode"], after.case["tape"]["status"]) == ("replay", "fresh")
    assert "check_source.checks" in project.cli("compare", before, after.folder).text


def test_an_import_that_cannot_be_followed_is_named(project):
    project.write("checks.py", "import importlib\ndef fine(r): importlib.import_module('rules')")
    project.write("rules.py", "")
    project.suite(ECHO, checking("fine"))
    assert "rules.py" in project.ok("run").case["warnings"][0]


def test_the_data_that_a_check_reads_is_guarded_or_named(project):
    source = """
        from pathlib import Path
        HERE = Path(__file__).parent
        def clean(r): return (HERE / "banned.txt").read_text() != open("limit").read()
        def hidden(r): open("%s/other.txt" % HERE).close()
    """
    project.write("checks.py", source)
    project.write("banned.txt", "darn")
    project.write("other.txt", "")
    cases = [
        checking(name, name=name, setup={"files": [{"path": "limit", "content": "1"}]}) for name in ("clean", "hidden")
    ]
    project.suite(ECHO, *cases)
    run = project.ok("run").cases
    assert "ratchet" not in str(run["clean"].get("warnings")) and "loaded other.txt in" in run["hidden"]["warnings"][0]
    project.commit()
    project.ok("ratchet", "--update")
    project.commit()
    project.write("banned.txt", "")
    cases[0]["setup"]["files"][0]["content"] = "2"
    project.suite(ECHO, *cases)
    gate = project.cli("ratchet")
    assert gate.code == 1 and "banned.txt" in gate.text and "limit" in gate.text


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("Path(__file__).with_name('a.json')", ["qa/a.json"]),
        ("Path(__file__).resolve().parents[1].joinpath('b', 'a.json')", ["b/a.json"]),
        ("open(os.path.join(os.path.dirname(os.path.abspath(__file__)), '..', 'a.json'))", ["a.json"]),
        ("def f(r): return HERE / f'gold/{r}.txt'\nHERE: Path = Path(__file__).parent", ["qa/gold/"]),
        ("sqlite3.connect(os.path.dirname(__file__) + '/a.db')", ["qa/a.db"]),
        ("HERE = Path(__file__).parent\nf'{HERE}/a.db', f'{HERE}/gold/{name}.txt'", ["qa/a.db", "qa/gold/"]),
        ("(Path(__file__).parent / 'gold').glob('*')", ["qa/gold", "qa/gold/"]),
        ("Path(__file__).parent / name, Path(__file__).parents[1] / name, Path(__file__).parents[2] / 'a'", []),
        ("Path(r['workspace']) / 'README.md', open('README.md')", []),
    ],
)
def test_the_usual_ways_to_name_data_are_followed(source, files):
    assert data_of({"qa/checks.py": source.encode()}) == files


def test_every_kind_of_import_is_followed():
    files = {
        "qa/__init__.py": b"",
        "qa/checks.py": b"import json, top\nfrom . import near\ndef f():\n    from .deep.er import name",
        "qa/near.py": b"from app.words import *",
        "qa/deep/er.py": b"from ..up import x",
        "qa/up.py": b"",
        "top.py": b"import qa.checks",
        "src/app/words.py": b"",
    }
    assert sources_of("qa.checks", {**files, "qa/unused.py": b""}.get) == files


def test_a_check_and_a_step_get_their_row(project):
    project.write("checks.py", "def echoes(r): return r['output'].strip() == r['row']['answer']")
    project.write("rows.csv", "id,question,answer\na,007,007\nb,007,7\n")
    step = {"command": """grep -q '"answer"' "$AGENTTEST_RESULT" """}
    expect = {"python": ["checks:echoes"], "verify": {"steps": [step]}}
    project.suite(ECHO, {"name": "${row.id}", "each": "rows.csv", "prompt": "${row.question}", "expect": expect})
    assert project.cli("run").outcomes == {"a": "passed", "b": "assertion"}


def test_a_case_without_rows_or_services_can_be_copied(project):
    project.write("checks.py", "def copies(r): return len(dict(r)) == len(r) == 6")
    project.suite({**ECHO, "reports_tools": True}, checking("copies"))
    project.ok("run")
