"""A copy that is used again, or overlaid, shows each case what a new copy would."""

import mmap
import os
import random
import tempfile
from pathlib import Path

import pytest
from support.file_operations import disturb, everything
from support.project import shell
from support.tools import need

from agenttest.common import limits
from agenttest.common.project import Project
from agenttest.workspace import kinds
from agenttest.workspace.build import FIXED_TIME, private_folder, remove_tree
from agenttest.workspace.manifest import ProjectFiles
from agenttest.workspace.overlay import Overlay
from agenttest.workspace.pool import Copy
from agenttest.workspace.snapshot import let_stamps_settle, take_snapshot
from agenttest.workspace.watch import Watch

LOOK = "find . -path ./bulk -prune -o -printf '%p %y %m %T@ %l\\n' | sort; cat src/* top"
ACTS = {
    "read": ("true", []),
    "edit": ("echo new >src/a; chmod 600 top", ["src/a", "top"]),
    "touch": ("touch src/a src; touch -h link", []),
    "add": ("mkdir -p new/deep; echo >new/deep/x; ln src/b new/hard; rm new/hard", ["new/deep/x"]),
    "remove": ("rm -r src link", ["link", "src/a", "src/b", "src/inline"]),
    "remove_inline": ("rm src/inline", ["src/inline"]),
    "recreate": ("rm -r src; mkdir src; printf b >src/b", ["src/a", "src/inline"]),
    "close": ("chmod 700 src", ["src"]),
    "last": ("true", []),
}


def fixture(project, files):
    for name in ("src/a", "src/b", "top"):
        project.write(f"big/{name}", name[-1])
    (project.root / "big/link").symlink_to("src")
    first = project.write("big/bulk/0", "")
    for number in range(1, files):
        os.link(first, first.with_name(str(number)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "flag", "system"),
    [
        (kinds.REUSED_FROM, "--no-sandbox", ""),
        (kinds.OVERLAID_FROM, "--sandbox", "overlay"),
    ],
)
def test_no_case_sees_what_an_earlier_one_did(project, tmp_path, files, flag, system):
    need(*["bwrap"] * bool(system))
    fixture(project, files)
    setup = {"files": [{"path": "src/inline", "content": "i"}]}
    cases = [{"name": name, "prompt": act, "setup": setup} for name, (act, _) in ACTS.items()]
    contains = [{"path": f"link/{name}", "contains": text} for name, text in (("a", "new"), ("b", "b"))]
    verify = {"steps": [{"command": "grep new src/a && rm top && echo >src/by_verify"}]}
    cases[1]["expect"] = {"files_contain": contains, "verify": verify}
    agent = shell(f'{LOOK}; stat -c %i bulk/1 >&2; stat -fc %T . >&2; eval "$1"')
    project.suite(agent, *cases, workspace={"from": "big"})
    (tmp_path / "temp").mkdir()
    result = project.ok("run", flag, "--jobs", 1, env={"TMPDIR": str(tmp_path / "temp")})
    assert {name: case["changed_files"] for name, case in result.cases.items()} == {n: c for n, (_, c) in ACTS.items()}
    assert len({case["output"] for case in result.cases.values()}) == 1
    assert result.artifact("stderr.txt", "read") == result.artifact("stderr.txt", "remove")
    assert system in result.artifact("stderr.txt", "read") and "-a\n" in result.artifact("changes.diff", "edit")
    assert not list((tmp_path / "temp").iterdir())


@pytest.mark.parametrize("seed", range(6))
def test_a_copy_that_is_taken_back_is_as_new(project, seed):
    fixture(project, 5)
    rng, copy = random.Random(seed), Copy(ProjectFiles(Project(project.root)).folder("big"))
    new, lent = everything(copy.root), private_folder()
    try:
        for _ in range(5):
            copy.lend(lent)
            for _ in range(rng.randint(1, 8)):
                disturb(lent, rng)
            assert copy.take_back(take_snapshot(lent, copy.pristine))
            assert everything(copy.root) == new
            assert {(copy.root / path).lstat().st_mtime for path in new} == {FIXED_TIME}
    finally:
        remove_tree(lent)


@pytest.mark.slow
def test_cases_that_run_at_once_never_share_a_copy(project, tmp_path):
    fixture(project, kinds.REUSED_FROM)
    meet = f'touch "$1" {tmp_path}/$1; until [ -e {tmp_path}/one -a -e {tmp_path}/two ]; do sleep 0.02; done'
    project.suite(shell(meet), *({"prompt": name} for name in ("one", "two", "three")), workspace={"from": "big"})
    cases = project.ok("run", "--jobs", 2).cases.values()
    assert [case["changed_files"] for case in cases] == [["one"], ["two"], ["three"]]


@pytest.mark.slow
def test_a_huge_file_from_setup_is_not_blamed_on_the_agent(project):
    fixture(project, kinds.REUSED_FROM)
    setup = {"commands": [f"truncate -s {limits.CHECKED_FILE_BYTES + 1} data"]}
    project.suite(shell("touch data"), {"setup": setup}, workspace={"from": "big"})
    assert project.ok("run", "--no-sandbox").case["changed_files"] == []


def test_a_huge_new_file_in_an_overlay_is_not_read(project, tmp_path):
    fixture(project, 1)
    overlay = Overlay.over(project.root / "big", tmp_path)
    watch = Watch(overlay.lower, {}, overlay=overlay)
    with (overlay.upper / "sparse").open("wb") as file:
        file.truncate(size := limits.CHECKED_FILE_BYTES + 1)
    assert [change.path for change in watch.finish(lambda _: False)[0]] == ["sparse"]
    assert watch.after.entries["sparse"].content == f"{size} bytes"


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a tmpfs")
def test_a_write_through_mmap_is_seen_on_tmpfs():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (file := Path(folder, "data")).write_text("abc")
        for _ in range(2):
            let_stamps_settle()
            watch = Watch(Path(folder), {})
            with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0) as mapped:
                mapped[0] += 1
            assert [change.path for change in watch.finish(lambda _: False)[0]] == ["data"]
