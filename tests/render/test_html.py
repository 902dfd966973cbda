"""The HTML page as a file. test_html_browser.py opens it."""

import json
import re
import shutil
from html.parser import HTMLParser

import pytest
from support import reviewed
from support.tools import OBEDIENT

from agenttest.common.files import sha256
from agenttest.render.allowance import Allowance
from agenttest.render.html import write_html
from agenttest.report.runs import read_run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return reviewed.build(tmp_path_factory.getbasetemp() / "reviewed")


@pytest.fixture(scope="module")
def page(built):
    return (built.root / "page.html").read_bytes().decode()


@pytest.fixture
def run(built, tmp_path):
    return read_run(shutil.copytree(built.root / "run", tmp_path / "run"))


def rendered(run):
    write_html(run, run.folder.parent / "again.html")
    return (run.folder.parent / "again.html").read_text()


def case(page, name):
    (found,) = (part for part in page.split('<details class="case"')[1:] if f"/</span>{name}</span>" in part)
    return found


def banner(page):
    return re.search(r'id="banner" class="(\w+)".*?<h1>(.*?)</h1>', page, re.DOTALL).groups()


def receipt(run, name):
    return run.receipts([name])[0]


def test_totals_and_limitations_come_first_then_failures(page):
    assert banner(page) == ("failed", "2 of 9 cases failed")
    assert page.index("<h1>") < page.index("recorded model") < page.index('class="case"')
    assert re.findall(r'data-status="(\w+)" data-suite', page) == ["failed"] * 2 + ["skipped"] + ["passed"] * 6
    assert 'id="problems"' not in page


def test_a_case_shows_its_evidence(page):
    edits = case(page, "edits")
    for text in ("outcome.must_succeed", "tool result: file_write", "saved it", "30 (20 in, 10 out)", "$0.03", "<rect"):
        assert text in edits
    assert 'It\'s "done".' in edits
    assert '"head">--- a/a.sql' in edits and '"del">--- old' in edits and '"add">+new = 2' in edits
    assert '"del">- missed-yesterday' in case(page, "missed") and '"add">+ missed-today' in case(page, "missed")
    assert "testsuite/tapes/old/replayed__mock.tape.jsonl" in case(page, "replayed")
    assert "source run" in case(page, "replayed") and "source run" not in edits


def test_the_verdict_decides_and_shows_its_trials(page):
    coin = case(page, "coin")
    assert 'data-status="passed"' in coin and coin.count('class="trial"') == 3
    assert "2 of 3 trials passed" in coin and "Wilson interval 0.21 to 0.94" in coin
    assert re.findall(r"<td>(\d\.\d\d)</td>", coin) == ["0.67", "1.00", "1.00", "0.67", "0.33", "0.00"]


def test_the_judges_rulings_are_shown(run):
    rulings = [{"rubric": "is polite", "met": False, "reason": "It <swears>."}]
    receipt(run, "edits")["judge"] = {
        "model": "umpire",
        "llm_calls": 1,
        "tokens": None,
        "cost_usd": 7.0,
        "rulings": rulings,
    }
    page = rendered(run)
    for text in ("NOT MET", "is polite", "It &lt;swears&gt;.", "umpire", "$7.00"):
        assert text in case(page, "edits")
    assert "<dt>judge, apart</dt><dd>$7.00" in page


def test_agent_text_stays_text_and_nothing_is_fetched(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    names = [tag for tag, _ in tags]
    assert names.count("script") == 1 and not {"img", "i", "u", "em", "link"} & set(names)
    assert all("src" not in found and found.get("href", "#")[0] == "#" for _, found in tags)
    assert not re.search("[\x00-\x08\x0b-\x1f]", page)
    for text in ("&lt;/script&gt;", "{{ 7 * 7 }}", r"\ud800\x00", r"\x00\x1b[31m", r"&lt;u&gt;\xfe"):
        assert text in case(page, "&lt;b&gt;wild")


def test_a_flood_is_cut_and_the_cut_is_stated(page):
    assert "Cut here" in case(page, "flood") and len(case(page, "flood")) < 30_000
    assert "Cut here" not in case(page, "edits")


def test_missing_and_damaged_artifacts_are_named_and_not_shown(run):
    artifacts = receipt(run, "edits")["artifacts"]
    (run.folder / artifacts["transcript.json"]["path"]).unlink()
    (run.folder / artifacts["changes.diff"]["path"]).write_text("+forged")
    page = rendered(run)
    assert "transcript.json is missing, so" in page and "changes.diff is damaged, so" in page
    assert 'id="problems"' in page and "forged" not in page


@pytest.mark.parametrize("junk", [None, "x", [1], {"a": []}, -1])
def test_a_transcript_of_any_shape_renders(run, junk):
    message = dict.fromkeys(["role", "text", "call_id", "error", "tokens", "reasoning"], junk)
    message["calls"] = [junk, dict.fromkeys(["name", "args", "id"], junk)]
    call = dict.fromkeys(["method", "status", "started_ms", "duration_ms", "messages", "reply", "model"], junk)
    data = json.dumps({"prompt": junk, "calls": [junk, call, {"messages": [message], "reply": message}]}).encode()
    artifact = receipt(run, "edits")["artifacts"]["transcript.json"]
    (run.folder / artifact["path"]).write_bytes(data)
    artifact["sha256"] = sha256(data)
    assert "Call 2" in case(rendered(run), "edits")


def test_only_a_finished_sound_run_is_green(project):
    project.suite(OBEDIENT, {"prompt": "true"}, {"skip": "later"})
    run = read_run(project.ok("run", "--html", "out/page.html").folder)
    assert banner((project.root / "out/page.html").read_text()) == ("passed", "1 of 2 cases passed")
    run.report["complete"] = False
    assert banner(rendered(run)) == ("warning", "The run is unfinished")
    run.report["complete"] = True
    shutil.rmtree(run.folder / "cases")
    assert banner(rendered(run)) == ("warning", "This report cannot be relied on")
    assert banner(rendered(read_run(project.cli("run", "--case", "case2").folder))) == ("warning", "No case ran")


@pytest.mark.parametrize("flags", [("--html", "agent.py/page.html"), ("--html", "x.html", "--case", "coin")])
def test_bad_usage_exits_2(built, flags):
    result = built.cli("show", "run", *flags)
    assert (result.code, result.stderr[:7]) == (2, "error: ")


def test_a_story_that_does_not_fit_keeps_its_start_and_its_end():
    shown = list(Allowance(5000).ends([f"step {n} " * 200 for n in range(100)], lambda text: [text]))
    (left_out,) = (item for item in shown if isinstance(item, int))
    assert shown[0].startswith("step 0 ") and shown[-1].startswith("step 99 ") and len(shown) - 1 + left_out == 100
    text = Allowance(1000).text("\n".join(map(str, range(1000))))
    assert text.shown.startswith("0\n1\n") and text.end.endswith("998\n999") and text.cut


def test_changes_to_git_and_caches_are_folded_behind_the_edit(project):
    project.suite(OBEDIENT, {"prompt": "mkdir .pytest_cache; echo noise > .pytest_cache/a; echo edit > z.py"})
    assert "changed z.py" in project.ok("run", "--html", "page.html").stdout
    edit, _, folded = (project.root / "page.html").read_text().partition("git's own files")
    assert "+edit" in edit and "+noise" not in edit and "+noise" in folded
