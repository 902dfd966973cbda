"""What promotes, replays in a real clone, or `promote` has named the file that a clone gets wrong."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import AGENTTEST, Project
from support.upstream import completion

from agenttest.common.project import Project as Root
from agenttest.promotion import portability
from agenttest.tapes.fixture_hashes import fixture_changes, fixture_files
from agenttest.workspace.manifest import ProjectFiles

LOOKS = """
import subprocess
script = "ls -l; cat *.txt; git init -q; git add .; git commit -qm x; git log"
loop(look=lambda: subprocess.getoutput(script) + str(list({"a", "b", "c", "d", "e", "f"})))
"""


def record_with(project, upstream, code=LOOKS, **spec):
    upstream.answer(lambda r: completion(calls=[("look", {})]) if len(r.json["messages"]) == 1 else completion("ok"))
    project.suite(project.agent(code, matching="exact"), models=upstream.models, **spec)


def clone_of(project, folder, *options, umask=0o022):
    subprocess.run(["git", "clone", "-q", *options, project.root, folder], check=True, umask=umask)
    return folder


@pytest.mark.slow
def test_a_tape_replays_exactly_in_clones_of_any_umask_and_a_stale_one_names_the_file(project, upstream, tmp_path):
    project.write("fixture/a.txt", "a\n")
    project.write("fixture/run.sh", "true\n").chmod(0o755)
    record_with(project, upstream, workspace={"from": "fixture"})
    project.commit()
    project.ok("run")
    assert "warning" not in project.ok("promote", "--all").text
    project.commit()
    for umask in (0o002, 0o077):
        assert Project(clone_of(project, tmp_path / str(umask), umask=umask)).ok("run").case["mode"] == "replay"
    converted = Project(clone_of(project, tmp_path / "crlf", "-c", "core.autocrlf=true"))
    assert (converted.root / "fixture/a.txt").read_bytes() == b"a\r\n"
    assert converted.ok("run").case["mode"] == "replay"
    converted.write("fixture/a.txt", b"b\r\n")
    assert "changed: a.txt" in " ".join(converted.cli("run").text.split())


@pytest.mark.slow
def test_promote_names_what_a_clone_will_lack_and_so_does_the_clone(project, upstream, tmp_path):
    project.write(".gitignore", "*.db\n")
    project.write("fixture/data.db", "x")
    record_with(project, upstream, workspace={"from": "fixture"})
    project.write("fixture/a.txt", "a")
    project.commit()
    project.write("fixture/new.txt", "x")
    (project.root / "fixture/empty").mkdir()
    project.ok("run")
    said = " ".join(project.ok("promote", "--all").text.split())
    assert "fixture/data.db, which git ignores" in said and "fixture/new.txt, which git does not track" in said
    assert "fixture/empty, since git keeps no empty folder" in said and "a.txt" not in said
    project.commit()
    assert "missing: data.db" in Project(clone_of(project, tmp_path / "clone")).cli("tapes", "--json").stdout
    project.write(".gitignore", "*.json\n*.jsonl\n")
    project.git("rm", "-rq", "--cached", "testsuite/tapes")
    assert "Exempt testsuite/tapes" in " ".join(project.ok("promote", "--all").text.split())


@pytest.mark.parametrize("autocrlf", ["false", "true", "input"])
def test_a_file_is_named_exactly_if_a_clone_gets_other_bytes(project, tmp_path, autocrlf):
    attributes = ["", "text", "text=auto", "-text", "eol=lf", "eol=crlf", "text=auto eol=crlf", "binary"]
    contents = [b"a\nb\n", b"a\r\nb\r\n", b"a\r\nb\n", b"a"]
    files = {f"f/{n}-{m}": content for n in range(len(attributes)) for m, content in enumerate(contents)}
    project.write(".gitattributes", "".join(f"f/{n}-* {words}\n" for n, words in enumerate(attributes)))
    for path, content in files.items():
        project.write(path, content)
    project.git("init", "-q")
    project.git("config", "core.autocrlf", autocrlf)

    def named():
        clone, sources = portability._Clone(project.root), ProjectFiles(Root(project.root)).matching("f/*")
        return {path for path, source in sources.items() if portability._LINE_ENDS in clone.problems(source)}

    before = named()
    project.commit()
    clone = clone_of(project, tmp_path / "clone")
    assert before == named() == {path for path, content in files.items() if (clone / path).read_bytes() != content}


def test_a_change_among_many_fixture_files_is_named_from_a_compact_record():
    files = {f"data/{number}.txt": "file:0" for number in range(1000)}
    kept = fixture_files(files)
    assert len(kept) == 6000 and fixture_changes(kept, files) == fixture_changes(None, files) == ""
    assert fixture_changes(kept, files | {"data/7.txt": "file:1"}) == "changed or new: data/7.txt"
    del files["data/7.txt"]
    assert fixture_changes(kept, files) == "missing: 1 of 1000 files"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the reader of a pipe is found in /proc")
def test_a_log_written_by_tee_is_no_source_but_another_new_file_is(project, upstream):
    record_with(project, upstream)
    project.suite(project.agent("import uuid; loop(look=lambda: uuid.uuid4().hex)"), models=upstream.models)
    project.commit()

    def piped(words, log):
        line = f"{shlex.join(AGENTTEST)} {words} 2>&1 | cat | tee {log}"
        return subprocess.check_output(line, shell=True, cwd=project.root, text=True)

    assert "During the run" not in piped("run", "run.log")
    project.ok("verify")
    notes = project.write("notes.log", "x")
    for said in (project.cli("verify"), project.cli("promote", "--all")):
        assert said.code == 1 and "(notes.log)" in said.text and ".gitignore" in said.text
    notes.unlink()
    assert "learnt that" in piped("promote --all", "promote.log")


SEES_ITS_SETTING = """
import subprocess
loop(look=lambda: subprocess.getoutput("env | grep -e ^GIT_[AC] -e HASHSEED; ls -A ~; ls -l a.txt | cut -c 1-10"))
"""


def lay_out_the_first_releases_case(project, upstream):
    project.write("fixture/a.txt", "a").chmod(0o660)
    record_with(project, upstream, SEES_ITS_SETTING, workspace={"from": "fixture"})


@pytest.mark.slow
def test_a_tape_of_the_first_release_that_saw_other_settings_stays_fresh_and_its_miss_says_why(project, upstream):
    lay_out_the_first_releases_case(project, upstream)
    shutil.copytree(Path(__file__).with_name("first_release"), project.root / "testsuite/tapes/demo")
    assert "fresh" in project.ok("tapes", "--check").stdout
    missed = project.cli("run")
    assert (missed.case["mode"], missed.case["failure_kind"]) == ("replay", "tape")
    assert "is from an older release" in missed.stdout
    assert "agenttest refresh --last-failed" in missed.stdout
    project.ok("refresh", "--last-failed")
    assert project.ok("run").case["mode"] == "replay"
    seen = upstream.requests[-1].json["messages"][-1]["content"]
    assert all(text in seen for text in ("PYTHONHASHSEED=0", ".gitconfig", "-rw-r--r--"))
