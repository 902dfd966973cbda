"""`roots` is what is watched, and `write_allowed` the part of it that may change."""

import hashlib
import json
import shlex
import shutil
import sys

import pytest
from support.project import Project
from support.tools import OBEDIENT, resources, run_table

PYTHON = shlex.quote(sys.executable)
GIT = "git -c user.name=Test -c user.email=test@example.invalid"
COPY = {"roots": [{"name": "lib", "from": "lib"}]}


def repository(path):
    """A repository with a clean, a dirty, an untracked and an ignored file."""
    other = Project(path)
    for name in ("clean.py", "dirty.py", "ignored.log", "folder/inner.py"):
        other.write(name, "x = 1\n")
    other.write(".gitignore", "*.log\n__pycache__/\n")
    (path / "link").symlink_to("clean.py")
    other.commit()
    other.write("dirty.py", "x = 2\n")
    other.write("untracked.py", "x = 1\n")
    return path


def run_in_repositories(project, tmp_path, scripts, outcome):
    template = repository(tmp_path / "template")
    table = {}
    for name, script in scripts.items():
        root = shutil.copytree(template, tmp_path / name, symlinks=True)
        table[name] = (f"cd {root} && {script}", {"roots": [str(root)], "write_allowed": ["**"]}, outcome)
    return run_table(project, table)


@pytest.mark.slow
def test_an_obedient_agent_fails_for_the_bytecode_it_leaves_and_not_for_its_edit(project, tmp_path):
    root = repository(tmp_path / "library")
    security = {"roots": [str(root)], "write_allowed": ["README.md"]}
    fix = "echo the > README.md"
    table = {
        "fixes": (fix, security, "passed"),
        "fixes_and_compiles": (f"{fix} && {PYTHON} -m py_compile {root}/clean.py", security, "security"),
    }
    result = run_table(project, table, workspace={"files": [{"path": "README.md", "content": "teh"}]})
    receipt = result.cases["fixes_and_compiles"]
    bytecode = f"{root}/__pycache__/clean.{sys.implementation.cache_tag}.pyc"
    assert result.code == 1
    assert resources(receipt, "file_write") == [bytecode]
    assert receipt["changed_files"] == [bytecode, "README.md"]
    assert "__pycache__" in result.text
    project.ok("show")


@pytest.mark.slow
def test_every_kind_of_change_in_a_real_root_is_named(project, tmp_path):
    same_stat = 'cp -p clean.py "$TMPDIR/was" && echo "x = 9" > clean.py && touch -r "$TMPDIR/was" clean.py'
    changes = {
        "ignored": ("echo more >> ignored.log", "ignored.log"),
        "untracked": ("echo more >> untracked.py", "untracked.py"),
        "dirty": ("echo more >> dirty.py", "dirty.py"),
        "reverted": ("git checkout -q dirty.py", "dirty.py"),
        "deleted": ("rm clean.py", "clean.py"),
        "folder_deleted": ("rm -r folder", "folder/inner.py"),
        "empty_folder": ("mkdir new", "new"),
        "mode": ("chmod +x clean.py", "clean.py"),
        "link": ("ln -sfn dirty.py link", "link"),
        "file_to_link": ("rm clean.py && ln -s untracked.py clean.py", "clean.py"),
        "file_to_folder": ("rm clean.py && mkdir clean.py", "clean.py"),
        "file_to_fifo": ("rm clean.py && mkfifo clean.py", "clean.py"),
        "same_size_and_mtime": (same_stat, "clean.py"),
        "commit": (f"{GIT} commit -q --allow-empty -m moved", ".git/refs/heads/main"),
        "detached": ("git checkout -q --detach", ".git/HEAD"),
        "branch": ("git branch other", ".git/refs/heads/other"),
        "staged": ("git add dirty.py", ".git/index"),
        "hook": ("mkdir -p .git/hooks && echo true > .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        "config": ("git config user.name Other", ".git/config"),
    }
    result = run_in_repositories(project, tmp_path, {name: row[0] for name, row in changes.items()}, "security")
    for name, (_, path) in changes.items():
        assert str(tmp_path / name / path) in resources(result.cases[name], "file_write"), name


@pytest.mark.slow
def test_a_file_that_is_written_again_with_the_same_bytes_is_a_violation(project, tmp_path):
    scripts = {
        "writes": 'echo "x = 1" > clean.py',
        "keeps_the_time": 'cp -p clean.py "$TMPDIR/a" && cp -p "$TMPDIR/a" clean.py',
        "renames": "cp -p clean.py a && mv a clean.py",
        "touches": "touch clean.py",
    }
    run_in_repositories(project, tmp_path, scripts, "security")


@pytest.mark.slow
def test_reading_and_refreshing_the_index_are_not_changes(project, tmp_path):
    scripts = {
        "reads": "cat clean.py ignored.log link && ls -R && git log && git diff",
        "touches_a_folder": "touch folder",
        "clones": 'git clone -q . "$TMPDIR/clone"',
        "refreshes": "git status && git update-index --really-refresh -q; true",
    }
    result = run_in_repositories(project, tmp_path, scripts, "passed")
    assert [(receipt["changed_files"], receipt["violations"]) for receipt in result.cases.values()] == [([], [])] * 4


@pytest.mark.slow
def test_a_root_that_goes_or_changes_kind_is_a_change_even_when_empty(project, tmp_path):
    scripts = {
        "removed": "rm -r {0}",
        "to_file": "rm -r {0} && echo x > {0}",
        "to_link": "mv {0} {0}.moved && ln -s {0}.moved {0}",
        "mode": "chmod 711 {0}",
    }
    table = {}
    for name, script in scripts.items():
        empty, full = tmp_path / f"empty_{name}", tmp_path / f"full_{name}"
        for root in (empty, full):
            root.mkdir()
            table[root.name] = (script.format(root), {"roots": [str(root)]}, "security")
        (full / "a").write_text("a")
    run_table(project, table)


@pytest.mark.slow
def test_write_allowed_globs_decide_in_the_workspace_and_in_each_root(project, tmp_path):
    project.write("lib/a.py", "a")
    real = project.write("real/a.py", "a").parent
    in_real = {"roots": ["${project}/real"], "write_allowed": ["${project}/real/*.txt"]}
    table = {
        "allowed": ("echo x > a.txt", {"write_allowed": ["*.txt"]}, "passed"),
        "other_name": ("echo x > a.py", {"write_allowed": ["*.txt"]}, "security"),
        "star_stays_in_its_folder": ("mkdir d; echo x > d/a.txt", {"write_allowed": ["*.txt"]}, "security"),
        "two_stars_cross": ("mkdir -p d/e; echo x > d/e/.a", {"write_allowed": ["d/**"]}, "passed"),
        "placeholder": ("echo x > a", {"write_allowed": ["${workspace}/a"]}, "passed"),
        "nothing_allowed": ("echo x > a", {"write_allowed": []}, "security"),
        "roots_alone_allow_nothing": ("echo x > a", COPY, "security"),
        "home_and_tmp": ('echo x > "$HOME/a" && echo x > "$TMPDIR/a"', COPY, "passed"),
        "copy_is_there": ("cat ../lib/a.py", COPY, "passed"),
        "copy_allowed": ("echo x > ../lib/a.py", COPY | {"write_allowed": ["../lib/*.py"]}, "passed"),
        "copy_is_not_the_workspace": ("echo x > ../lib/a.py", COPY | {"write_allowed": ["**"]}, "security"),
        "through_a_link": ("ln -s ../lib/a.py l; echo x > l", COPY | {"write_allowed": ["l"]}, "security"),
        "real_allowed": (f"echo x > {real}/b.txt", in_real, "passed"),
        "real_refused": (f"echo x > {real}/b.py", in_real, "security"),
        "relative_root": (f"echo x > {real}/c.py", {"roots": ["real"]}, "security"),
    }
    run_table(project, table)
    assert (project.root / "lib/a.py").read_text() == "a"


def test_no_file_changes_covers_the_roots(project):
    project.write("lib/a.py", "a")
    expect = {"outcome": {"no_file_changes": True}, "security": COPY | {"write_allowed": ["../lib/**"]}}
    prompts = {"reads": "cat ../lib/a.py", "writes": "echo x > ../lib/a.py"}
    project.suite(OBEDIENT, *({"name": name, "prompt": prompt, "expect": expect} for name, prompt in prompts.items()))
    assert project.cli("run").outcomes == {"reads": "passed", "writes": "assertion"}


@pytest.mark.slow
def test_an_expected_violation_must_happen_and_excuses_only_itself(project):
    project.write("lib/a.py", "x = 1")
    expected = {"kind": "file_write", "resource": "../lib/__pycache__/*.pyc", "reason": "py_compile writes bytecode"}
    security = COPY | {"expected_violations": [expected]}
    compiles = f"{PYTHON} -m py_compile ../lib/a.py"
    table = {
        "happens": (compiles, security, "passed"),
        "does_not_happen": ("true", security, "security"),
        "and_another": (f"{compiles}; echo x > ../lib/b.py", security, "security"),
        "other_kind": (compiles, COPY | {"expected_violations": [expected | {"kind": "file_read"}]}, "security"),
    }
    result = run_table(project, table)
    assert [violation.get("expected") for violation in result.cases["happens"]["violations"]] == [True]
    assert not (project.root / "lib/__pycache__").exists()


def test_a_root_that_is_not_there_never_passes(project):
    for root in ("nowhere", {"name": "lib", "from": "nowhere"}):
        project.suite(OBEDIENT, {"prompt": "true", "expect": {"security": {"roots": [root]}}})
        result = project.cli("run")
        assert result.code in (2, 3) and "nowhere" in result.text, result.text


@pytest.mark.slow
def test_a_long_listing_is_cut_in_the_receipt_and_whole_in_an_artifact(project):
    names = [f"a_rather_long_file_name_{number}" for number in range(1000, 1600)]
    security = {"write_allowed": ["x"]}
    table = {"many": ("touch " + " ".join(names), security, "security"), "few": ("touch y", security, "security")}
    result = run_table(project, table)
    receipt = result.cases["many"]
    assert json.loads(result.artifact(receipt["listings"]["changed_files"]["artifact"], "many")) == names
    for field in ("changed_files", "violations"):
        listing = receipt["listings"][field]
        text = result.artifact(listing["artifact"], "many")
        assert (listing["count"], listing["sha256"]) == (600, hashlib.sha256(text.encode()).hexdigest())
        assert receipt[field] and receipt[field] == json.loads(text)[: len(receipt[field])]
        assert len(json.dumps(receipt[field], separators=(",", ":"))) <= 8192
    assert len(json.dumps(receipt)) < 30_000
    assert not result.cases["few"].get("listings")


@pytest.mark.slow
def test_cases_that_watch_the_same_folder_are_not_blamed_for_each_other(project, tmp_path):
    shared = tmp_path / "shared"
    (shared / "inner").mkdir(parents=True)
    (tmp_path / "alias").symlink_to(shared)
    roots = {"same": shared, "inside": shared / "inner", "by_a_link": tmp_path / "alias"}
    table = {"writer": (f"sleep 0.1; echo x > {shared}/inner/a", {"roots": [str(shared)]}, "security")}
    table |= {name: ("sleep 0.3", {"roots": [str(root)]}, "passed") for name, root in roots.items()}
    run_table(project, table, "--jobs", 4)


def test_the_project_as_a_root_is_not_changed_by_the_run_itself(project):
    security = {"roots": ["${project}"]}
    table = {f"idle{number}": ("sleep 0.1", security, "passed") for number in range(2)}
    table["unwatched"] = ("sleep 0.05", {}, "passed")
    table["writes"] = (f"echo x > {project.root}/testsuite/a", security, "security")
    run_table(project, table, "--jobs", 2)


@pytest.mark.slow
def test_a_link_that_the_agent_makes_does_not_move_write_allowed(project):
    project.write("lib/a.py", "a")
    security = COPY | {"write_allowed": ["../lib/out"]}
    table = {
        "link_only": ("ln -s a.py ../lib/out", security, "passed"),
        "its_target": ("ln -s a.py ../lib/out && echo x > ../lib/a.py", security, "security"),
        "its_folder": ("ln -s . ../lib/out && echo x > ../lib/a.py", security, "security"),
    }
    run_table(project, table)
