"""Running the user's own checks: those in Python, and the verify steps."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from agenttest.agent.driver import ANSWERS_ONLY
from agenttest.case import check_main
from agenttest.case.conversation import Conversation
from agenttest.case.prepare import Prepared
from agenttest.case.shown import Shown, shown_of
from agenttest.checks.python import python
from agenttest.checks.python_data import data_of
from agenttest.checks.python_source import IMPORT_ROOTS, file_of
from agenttest.checks.verify import command_of, steps_of, verify
from agenttest.common import limits
from agenttest.common.files import json_bytes
from agenttest.common.values import replace, shorten, texts_in
from agenttest.environment.boundary import RESULT_VARIABLE
from agenttest.environment.steps import Script, Steps
from agenttest.errors import SetupError
from agenttest.evidence.observation import CheckOutcome, Missing, Observation
from agenttest.process.command import Command, Ended

_REASON_TEXT = 2000


def run_own_checks(prepared: Prepared, conversation: Conversation, seen: Observation, part: int) -> Observation:
    """Checks in Python come first, so that they see the workspace as the agent left it."""
    planned = prepared.planned.parts[part]
    shown = shown_of(prepared, conversation, seen)
    names = planned.expect.get(python.id, ())
    verdicts = [_run_check(prepared, shown, name, planned.files.check_sources) for name in names]
    if not prepared.observes.process:  # the workspace is not the server's
        return replace(seen, verdicts=verdicts, steps=Missing(ANSWERS_ONLY))
    runner = Steps(prepared.launch, partial(_run_step, prepared, shown), planned.timeout, prepared.redactor)
    spec = planned.expect.get(verify.id, {})
    script = prepared.environment.verify_scripts[part]
    steps = list(runner.verify(spec, script))
    if all(step.passed for step in steps) and (gap := _gap_read_by(spec, script, shown)):
        return replace(seen, verdicts=verdicts, steps=gap)
    return replace(seen, verdicts=verdicts, steps=steps)


def _gap_read_by(spec: Mapping[str, object], script: Script | None, shown: Shown) -> Missing | None:
    """To `jq`, a key that the result file lacks is null, and no null has a forbidden call."""
    texts = [" ".join(texts_in(command_of(step))) for step in steps_of(spec)]
    if script:
        texts.append(script.content.decode(errors="replace"))
    for text in texts:
        for key, why in shown.missing.items():
            if RESULT_VARIABLE in text and re.search(rf"""\.{key}\b|["']{key}\\?["']""", text):
                return Missing(f"a step reads '{key}' from ${RESULT_VARIABLE}, but {why}")
    return None


@contextmanager
def _json_file(value: object) -> Iterator[str]:
    """Outside the case's folders, and only for one command: a row may hold the answer to a later turn."""
    with tempfile.TemporaryDirectory(prefix="agenttest-result-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "result.json").resolve()
        path.write_bytes(json_bytes(value))
        yield str(path)


def _run_step(prepared: Prepared, shown: Shown, command: Command, timeout: float) -> Ended:
    with _json_file(shown.values) as path:
        command = replace(command, env={**command.env, RESULT_VARIABLE: path})
        return prepared.boundary.run_step(command, timeout)


def _run_check(prepared: Prepared, shown: Shown, name: str, sources: Mapping[str, bytes]) -> CheckOutcome:
    """It runs in a process of its own."""
    timeout = max(prepared.planned.timeout, limits.LEAST_STEP_SECONDS)
    try:
        # `-I` keeps out what the agent left in its workspace or HOME.
        command = prepared.launch.step_command(["${python}", "-I", "-B", "-u"])
        task = _task(prepared, shown, name, sources, command)
        with _json_file(task) as path:
            # The sandbox shows the files that a step names.
            argv = [*command.argv, check_main.__file__, path, *task["sources"]]
            env = {key: value for key, value in command.env.items() if key != "PYTHONOPTIMIZE"}
            ended = prepared.boundary.run_step(replace(command, argv=argv, env=env), timeout)
    except SetupError as error:
        return CheckOutcome(name, None, str(error))
    verdict = _verdict_in(name, ended, timeout)
    reason = shorten(prepared.redactor.text(verdict.reason).strip(), _REASON_TEXT)
    printed = prepared.redactor.text(ended.stderr.text).strip()
    if printed and not verdict.holds:
        reason += f"\nIt printed: {printed[-500:]}"
    return replace(verdict, reason=reason)


def _task(
    prepared: Prepared, shown: Shown, name: str, sources: Mapping[str, bytes], command: Command
) -> "check_main.Task":
    launch = prepared.launch
    project = launch.project.root
    module, _, _ = name.partition(":")
    return {
        "check": name,
        "project": str(project),
        "file": f"{project}/{file_of(module, sources.get)}",
        "sources": {f"{project}/{path}": data.decode("latin-1") for path, data in sources.items()},
        "path": [*(str(project / root) for root in IMPORT_ROOTS), *_python_path(command, launch.folders.root)],
        "data": [f"{project}/{path}" for path in data_of(sources)],
        "values": shown.values,
        "missing": shown.missing,
        "absent": [key for key in _absent(prepared) if not _names(key, sources)],
    }


def _absent(prepared: Prepared) -> list[str]:
    """Keys that this case cannot have. That is known, and no gap in its evidence."""
    absent = []
    if prepared.planned.case.row is None:
        absent.append("row")
    if prepared.planned.case.services is None and prepared.planned.open_network:
        absent.append("requests")
    return absent


def _names(key: str, sources: Mapping[str, bytes]) -> bool:
    """Such a check may look for the key in a copy of the mapping, and go on without it."""
    return any(f"{quote}{key}{quote}".encode() in source for source in sources.values() for quote in "'\"")


def _python_path(command: Command, case_folder: Path) -> list[str]:
    """The agent's, less the folders that it could write to."""
    entries = filter(os.path.isabs, command.env.get("PYTHONPATH", "").split(os.pathsep))
    return [entry for entry in entries if not Path(entry).resolve().is_relative_to(case_folder.resolve())]


def _verdict_in(name: str, ended: Ended, timeout: float) -> CheckOutcome:
    if ended.exit_code is None:
        return CheckOutcome(name, None, f"it was still running after {timeout:g}s. Raise `timeout`", finished=False)
    lines = [line for line in ended.stdout.text.split("\n") if line.startswith(check_main.VERDICT)]
    if not lines or ended.exit_code or ended.stdout.dropped:
        return CheckOutcome(name, None, f"its process exited with code {ended.exit_code} before the check returned")
    verdicts = [CheckOutcome(name, *json.loads(line.removeprefix(check_main.VERDICT))) for line in lines]
    for verdict in verdicts:  # a check that forks gives several
        if not verdict.holds:
            return verdict
    return verdicts[0]
