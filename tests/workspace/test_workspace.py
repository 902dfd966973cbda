"""What a workspace starts with, and which changes to it are seen."""

import json
import shutil

import pytest
from support.project import shell

RUN_PROMPT = shell('eval "$1"')
LIST_FILES = shell("find . ! -type d")
UNCHANGED = {"outcome": {"no_file_changes": True}}


def files(**contents):
    return [{"path": path, "content": content} for path, content in contents.items()]


def listings(result):
    return {
        name: sorted(line.removeprefix("./") for line in receipt["output"].splitlines())
        for name, receipt in result.cases.items()
    }


def with_workspace(name, **workspace):
    return {"name": name, "overrides": {"workspace": workspace}}


def test_a_workspace_holds_what_its_keys_name(project):
    for path in ("fixture/a.txt", "fixture/.dot", "fixture/sub/b.log", "src/x.py", "src/.y.py", "src/deep/z.py"):
        project.write(path, "text")
    project.suite(
        LIST_FILES,
        {"name": "empty"},
        with_workspace("from", **{"from": "fixture"}),
        with_workspace("excluded", **{"from": "fixture"}, exclude=["**/*.log"]),
        with_workspace("star", include=["src/*.py"]),
        with_workspace("double_star", include=["src/**"]),
        with_workspace("files", files=files(**{"new/n.txt": ""})),
    )
    assert listings(project.ok("run")) == {
        "empty": [],
        "from": [".dot", "a.txt", "sub/b.log"],
        "excluded": [".dot", "a.txt"],
        "star": ["src/.y.py", "src/x.py"],
        "double_star": ["src/.y.py", "src/deep/z.py", "src/x.py"],
        "files": ["new/n.txt"],
    }


@pytest.mark.slow
def test_a_derived_workspace_leaves_out_git_runs_suites_tapes_and_ignored_files(project):
    for path in ("app.py", "ignored.log", "docs/big.txt", "testsuite/tapes/old/a__m.tape.jsonl", "testsuite/data.txt"):
        project.write(path, "text")
    project.write(".gitignore", "*.log\n")
    project.suite(LIST_FILES, workspace={"strategy": "derived", "exclude": ["docs/**"]})
    assert listings(project.ok("run"))["case1"] == [".gitignore", "app.py", "ignored.log", "testsuite/data.txt"]
    project.write("deleted.txt", "text")
    project.commit()
    (project.root / "deleted.txt").unlink()
    project.write("untracked.py", "text")
    assert listings(project.ok("run"))["case1"] == [".gitignore", "app.py", "testsuite/data.txt", "untracked.py"]


def test_a_fixture_is_copied_with_modes_and_links_and_is_never_harmed(project):
    data = project.write("fixture/data.txt", "original")
    project.write("fixture/tool.sh", "#!/bin/sh\n").chmod(0o755)
    (data.parent / "alias").symlink_to("data.txt")
    script = "grep -q original data.txt && ./tool.sh && test -L alias && echo more >> alias && : > data.txt"
    project.suite(shell(script), {}, {}, workspace={"from": "fixture"})
    assert project.ok("run", "--jobs", 1).cases["case2"]["changed_files"] == ["data.txt"]
    assert data.read_text() == "original"


def test_a_missing_fixture_is_an_error_and_not_an_empty_workspace(project):
    project.suite(shell("true"), workspace={"from": "fixtures/absent"})
    result = project.cli("run")
    assert result.code in (2, 3)
    assert "fixtures/absent" in result.text


def test_setup_comes_last_and_is_not_the_agents_change(project):
    project.write("fixture/note", "fixture")
    script = {"path": "bin/tool", "content": "#!/bin/sh\necho tool\n", "mode": "0755"}
    cases = {
        "layered": ("cat note", {"files": files(note="case")}),
        "shared": ("cat note", {"files": files(other="")}),
        "mode": ("bin/tool", {"files": [script]}),
        "commands": ("cat copy", {"files": files(note="copied"), "commands": [["cp", "note", "${workspace}/copy"]]}),
        "broken": ("echo started", {"commands": [["sh", "-c", "exit 4"]]}),
    }
    project.suite(
        RUN_PROMPT,
        *({"name": name, "prompt": run, "setup": setup, "expect": UNCHANGED} for name, (run, setup) in cases.items()),
        workspace={"from": "fixture", "files": files(note="suite")},
    )
    result = project.cli("run")
    assert result.outcomes == {**dict.fromkeys(cases, "passed"), "broken": "infra"}
    outputs = {name: (receipt["output"] or "").strip() for name, receipt in result.cases.items()}
    assert outputs == {"layered": "case", "shared": "suite", "mode": "tool", "commands": "copied", "broken": ""}


@pytest.mark.slow
def test_git_init_makes_the_same_clean_commit_on_main_whoever_runs_it(project):
    script = "git status --porcelain; git branch --show-current; git ls-files; git log --format='%H %an %at %ct'"
    project.suite(shell(script), {"setup": {"git_init": True, "files": files(a="text")}, "expect": UNCHANGED})
    config = project.write("gitconfig", "[init]\ndefaultBranch = trunk\n[commit]\ngpgsign = true\n")
    first = project.ok("run").case["output"]
    second = project.ok("run", env={"GIT_AUTHOR_NAME": "Other", "GIT_CONFIG_GLOBAL": str(config)}).case["output"]
    assert first.splitlines()[:2] == ["main", "a"]
    assert first == second


@pytest.mark.slow
def test_changes_come_from_snapshots(project):
    changes = {
        "cat a; ls -lR": [],
        "touch a": [],
        "cp a $TMPDIR/a; rm a; cp -p $TMPDIR/a a; chmod 644 a": [],
        "echo x > new; rm new": [],
        "echo x > $HOME/h; echo x > $TMPDIR/t": [],
        "echo x > scratch.tmp": [],
        "echo x >> a": ["a"],
        "cp -p a $TMPDIR/a; printf TEXT > a; touch -r $TMPDIR/a a": ["a"],
        "rm a": ["a"],
        "mv a z": ["a", "z"],
        "chmod 600 a": ["a"],
        "rm a; ln -s dir/b a": ["a"],
        "rm link; ln -s dir/b link": ["link"],
        "mkdir hollow": ["hollow"],
        "mkdir -p x/y; echo x > x/y/z; echo x > .dot": [".dot", "x/y/z"],
        "echo x > dir/deep.tmp": ["dir/deep.tmp"],
        "echo x > 'with space 世界'": ["with space 世界"],
    }
    setup = {"files": [{"path": "a", "content": "text", "mode": "0644"}, *files(**{"dir/b": "text"})]}
    setup["commands"] = [["ln", "-s", "a", "link"]]
    cases = [{"prompt": script, "setup": setup, "expect": UNCHANGED} for script in changes]
    project.suite(RUN_PROMPT, *cases, workspace={"ignore_changes": ["*.tmp"]})
    result = project.cli("run")
    receipts = {script: result.cases[f"case{n}"] for n, script in enumerate(changes, 1)}
    assert {script: receipt["changed_files"] for script, receipt in receipts.items()} == changes
    assert {script: receipt["failure_kind"] for script, receipt in receipts.items()} == {
        script: "assertion" if changed else None for script, changed in changes.items()
    }


@pytest.mark.slow
def test_ignored_files_and_the_git_folder_count_but_an_index_refresh_does_not(project):
    scripts = {
        "refresh": "touch -t 203001010000 a; git status",
        "ignored": "echo x > build.log",
        "branch": "git branch other",
        "config": "git config user.name Agent",
        "staged": "git rm --cached a",
    }
    setup = {"git_init": True, "files": files(a="text", **{".gitignore": "*.log\n"})}
    cases = [{"name": name, "prompt": run, "setup": setup, "expect": UNCHANGED} for name, run in scripts.items()]
    project.suite(RUN_PROMPT, *cases)
    result = project.cli("run")
    assert result.outcomes == {**dict.fromkeys(scripts, "assertion"), "refresh": "passed"}
    assert result.cases["ignored"]["changed_files"] == ["build.log"]
    assert result.cases["config"]["changed_files"] == [".git/config"]


def test_awkward_leftovers_are_listed_and_no_link_is_followed(project, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (kept := outside / "kept.txt").write_text("private words")
    outside.chmod(0o555)
    (scratch := tmp_path / "scratch").mkdir()
    script = f"""
        mkfifo fifo; ln -s loop loop; ln -s '{outside}' folder_link; ln -s '{kept}' file_link
        ln -s '{outside}' "$HOME/link"; mkdir locked; chmod 000 locked
    """
    reads_fifo = {"outcome": {"files_contain": [{"path": "fifo", "contains": ["x"]}]}}
    project.suite(shell(script), {"expect": UNCHANGED}, {"expect": reads_fifo})
    result = project.cli("run", env={"TMPDIR": str(scratch)})
    assert result.outcomes == {"case1": "assertion", "case2": "assertion"}
    assert result.cases["case1"]["changed_files"] == ["fifo", "file_link", "folder_link", "locked", "loop"]
    assert "private words" not in result.artifact("changes.diff", "case1")
    assert (kept.read_text(), outside.stat().st_mode & 0o777) == ("private words", 0o555)
    assert list(scratch.iterdir()) == []


@pytest.mark.slow
def test_everything_that_needs_no_git_works_without_it(project, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    (programs / "sh").symlink_to(shutil.which("sh"))
    project.suite(shell("echo x > new"), {"name": "plain"}, {"name": "needs_git", "setup": {"git_init": True}})
    project.commit()
    env = {"PATH": str(programs)}
    project.ok("validate", env=env)
    result = project.cli("run", env=env)
    assert result.outcomes == {"plain": "passed", "needs_git": "infra"}
    assert result.cases["plain"]["changed_files"] == ["new"]
    assert "git" in json.dumps(result.cases["needs_git"]["error"])


def test_the_diff_shows_text_and_leaves_out_gits_objects(project):
    project.suite(
        RUN_PROMPT, {"prompt": "for n in $(seq 40); do echo $n > $n; done; git add .", "setup": {"git_init": True}}
    )
    diff = project.ok("run").artifact("changes.diff")
    assert "+40\n" in diff and "# .git/objects/" in diff and "+++ b/.git/objects/" not in diff
