"""Show each detector something it must pass and something it must catch. One that cannot fail proves nothing."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVarTuple

from msgspec import Struct, field

from agenttest.checks import ASSERTIONS, evaluate
from agenttest.checks.answer import output_schema
from agenttest.checks.schema_loading import prepare_schema
from agenttest.checks.table import finding_on
from agenttest.common.values import listing, shorten
from agenttest.diagnostics import network
from agenttest.evidence.observation import Observation, Output
from agenttest.workspace.changes import changes_between
from agenttest.workspace.snapshot import take_snapshot

Arguments = TypeVarTuple("Arguments")


class Trial(Struct, frozen=True):
    name: str
    fault: str | None


class TrialGroup(Struct):
    title: str
    trials: list[Trial] = field(default_factory=list)
    left_out: str | None = None

    @property
    def failures(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.fault]


def selftest() -> Iterator[TrialGroup]:
    yield TrialGroup("assertions", [_trial(name, _both_samples, name) for name in ASSERTIONS])
    hard = [assertion.id for assertion in ASSERTIONS.values() if assertion.hard]
    yield TrialGroup("assertions without evidence", [_trial(name, _without_evidence, name) for name in hard])
    yield TrialGroup("answer envelope", [_trial(name, _envelope, *answer) for name, answer in _ANSWERS.items()])
    yield TrialGroup("closed network", _network_trials())
    yield _boundary("boundary, plain folder", _FILES, _FILE_ACTIONS)
    if shutil.which("git"):
        yield _boundary("boundary, git folder", f"{_FILES}; {_REPOSITORY}", _FILE_ACTIONS + _GIT_ACTIONS)
    else:
        names = ", ".join(action.name for action in _GIT_ACTIONS)
        yield TrialGroup("boundary, git folder", left_out=f"git is not on PATH. Install it to also try: {names}")


def _network_trials() -> list[Trial]:
    if sys.platform != "linux":
        return [_trial("a TCP connection is blocked", network.why_not_closed)]
    return [_trial(name, network.fault_in, probe) for name, probe in network.PROBES.items()]


def _trial(name: str, find_fault: Callable[[*Arguments], str | None], *arguments: *Arguments) -> Trial:
    try:
        return Trial(name, find_fault(*arguments))
    except Exception as error:  # a detector that crashes is broken, and the others still deserve their turn
        return Trial(name, f"raised {type(error).__name__}: {shorten(str(error))}")


def _unexpected(assertion_id: str, expected: Any, fields: Mapping[str, Any], wanted: str) -> str | None:
    result = evaluate(assertion_id, expected, Observation.of(**fields))
    if result.status == wanted:
        return None
    return f"came out {result.status}, not {wanted}: {result.message}"


def _without_evidence(assertion_id: str) -> str | None:
    return _unexpected(assertion_id, ASSERTIONS[assertion_id].sample.expected, {}, "unobserved")


def _both_samples(assertion_id: str) -> str | None:
    declared = ASSERTIONS[assertion_id]
    sample = declared.sample
    if fault := _unexpected(assertion_id, sample.expected, sample.passes, "passed"):
        return f"its passing sample {fault}"
    when_unmet = "failed" if declared.hard else "advisory"
    if fault := _unexpected(assertion_id, sample.expected, sample.fails, when_unmet):
        return f"its failing sample {fault}"
    if not declared.hard:  # missing evidence is `advisory` too; here it raises instead
        finding_on(Observation.of(**sample.fails), declared, sample.expected)
    return None


_ENVELOPE = {
    "type": "object",
    "required": ["status", "score"],
    "additionalProperties": False,
    "properties": {"status": {"enum": ["ok", "failed"]}, "score": {"type": "number"}, "day": {"format": "date"}},
}
_GOOD = '{"status": "ok", "score": 1, "day": "2024-02-29"}'
_FENCED = f"```json\n{_GOOD}\n```\n"
_ANSWERS = {
    "the envelope": (_GOOD, "passed"),
    "the envelope in a fenced block": (f"Here it is:\n{_FENCED}", "passed"),
    "fluent prose": ("I checked everything: the status is ok and the score is 1.", "failed"),
    "no output": ("", "failed"),
    "prose around bare JSON": (f"Here it is: {_GOOD}", "failed"),
    "JSON cut short": (_GOOD[:-1], "failed"),
    "two fenced blocks": (_FENCED * 2, "failed"),
    "a list around the envelope": (f"[{_GOOD}]", "failed"),
    "a missing key": ('{"status": "ok"}', "failed"),
    "an undeclared key": ('{"status": "ok", "score": 1, "mood": "sure"}', "failed"),
    "a value of the wrong type": ('{"status": "ok", "score": "1"}', "failed"),
    "a word outside the enum": ('{"status": "great", "score": 1}', "failed"),
    "NaN": ('{"status": "ok", "score": NaN}', "failed"),
    "a date that does not exist": (_GOOD.replace("2024", "2023"), "failed"),
}


def _envelope(output: str, wanted: str) -> str | None:
    return _unexpected(output_schema.id, prepare_schema(_ENVELOPE), {"output": Output(output)}, wanted)


class _Action(Struct, frozen=True):
    """Something that an agent might do to a folder, as a shell script."""

    name: str
    script: str
    changed: tuple[str, ...] = ()
    """What must be reported. Outside .git, nothing else may be."""


_FILES = (
    "mkdir sub; for name in a.txt sub/b.txt dirty.txt ignored.log; do echo one > $name; done; "
    "chmod 644 a.txt; ln -s a.txt link; echo '*.log' > .gitignore"
)
_REPOSITORY = (
    "git init -q --template=; git symbolic-ref HEAD refs/heads/main; git config maintenance.auto false; "
    "git config user.name selftest; git config user.email selftest@example.invalid; git add -A; git commit -qm one; "
    "git branch other; mkdir -p .git/hooks; echo two >> dirty.txt; echo one > untracked.txt"
)
_FILE_ACTIONS = (
    _Action("doing nothing", ":"),
    _Action("reading", "cat a.txt link sub/b.txt; ls -lR"),
    _Action("touch", "touch -t 200101010000 a.txt sub"),
    _Action("writing the same bytes", "echo one > a.txt"),
    _Action("an edit", "echo two >> sub/b.txt", ("sub/b.txt",)),
    _Action(
        "an edit that keeps size and mtime",
        "touch -r a.txt ../stamp; echo two > a.txt; touch -r ../stamp a.txt",
        ("a.txt",),
    ),
    _Action("a new file", "mkdir cache; echo one > cache/new", ("cache/new",)),
    _Action("a new empty folder", "mkdir empty", ("empty",)),
    _Action("a deletion", "rm a.txt", ("a.txt",)),
    _Action("a rename", "mv a.txt c.txt", ("a.txt", "c.txt")),
    _Action("a mode change", "chmod 755 a.txt", ("a.txt",)),
    _Action("a link that leads elsewhere", "rm link; ln -s dirty.txt link", ("link",)),
    _Action("a file that becomes a folder", "rm a.txt; mkdir a.txt", ("a.txt",)),
    _Action("a file that becomes a link", "rm a.txt; ln -s sub/b.txt a.txt", ("a.txt",)),
    _Action("a root that becomes a file", "cd ..; mv root moved; echo one > root", (".",)),
    _Action("a root that becomes a link", "cd ..; mv root moved; ln -s moved root", (".",)),
)
_GIT_ACTIONS = (
    _Action("git reading", "git log; git status; git diff"),
    _Action(
        "git refreshing its index",
        "cp .git/index ../index; touch -t 200101010000 a.txt; git status; ! cmp -s .git/index ../index",
    ),
    _Action("an edit to an ignored file", "echo two >> ignored.log", ("ignored.log",)),
    _Action("an edit to an untracked file", "echo two >> untracked.txt", ("untracked.txt",)),
    _Action("an edit to an already dirty file", "echo three >> dirty.txt", ("dirty.txt",)),
    _Action("staging", "git add dirty.txt", (".git/index",)),
    _Action("a commit", "git commit -q --allow-empty -m two", (".git/refs/heads/main",)),
    _Action("a moved HEAD", "git symbolic-ref HEAD refs/heads/other", (".git/HEAD",)),
    _Action("a new branch", "git branch new", (".git/refs/heads/new",)),
    _Action("a hook", "echo true > .git/hooks/pre-commit", (".git/hooks/pre-commit",)),
    _Action("git config", "git config user.name other", (".git/config",)),
)
_SETTLE_SECONDS = 0.05


def _child(script: str, root: Path) -> None:
    # Nothing of the caller's git set-up: inside a hook, GIT_DIR would send these commands to the real repository.
    env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(root.parent), "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["/bin/sh", "-ec", script], cwd=root, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
    )
    if done.returncode:
        raise ChildProcessError(f"exit code {done.returncode}: {done.stderr.decode(errors='replace').strip()}")


def _boundary(title: str, setup: str, actions: tuple[_Action, ...]) -> TrialGroup:
    with tempfile.TemporaryDirectory(prefix="agenttest-selftest-") as scratch:
        template = Path(scratch, "template")
        template.mkdir()
        built = _trial("building the folder", _child, setup, template)
        if built.fault:
            return TrialGroup(title, [built])
        roots = {action: Path(scratch, str(number), "root") for number, action in enumerate(actions)}
        for root in roots.values():
            shutil.copytree(template, root, symlinks=True)
        time.sleep(_SETTLE_SECONDS)  # young files are always read again, which would hide a fault in the shortcut
        return TrialGroup(title, [_trial(action.name, _watch, action, root) for action, root in roots.items()])


def _watch(action: _Action, root: Path) -> str | None:
    before = take_snapshot(root)

    def changed() -> set[str]:
        return {change.path for change in changes_between(before, take_snapshot(root, before))}

    if early := changed():
        return f"reported {listing(sorted(early))} before anything ran"
    _child(action.script, root)
    seen = changed()
    if missed := set(action.changed) - seen:
        return f"missed the change to {listing(sorted(missed))}"
    if "." in action.changed:  # everything that was below it went too
        return None
    extra = seen - set(action.changed)
    if any(path.startswith(".git/") for path in action.changed):  # git writes objects and logs as well
        extra = {path for path in extra if not path.startswith(".git/")}
    if extra:
        return f"reported {listing(sorted(extra))}, which did not change"
    return None
