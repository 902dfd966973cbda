"""What the user's own checks and verify steps are shown of a case, and the running of those in Python."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from agenttest.case import check_main
from agenttest.case.boundary import RESULT_VARIABLE
from agenttest.case.prepare import Prepared
from agenttest.checks.output import whole_output
from agenttest.checks.python import IMPORT_ROOTS, file_of
from agenttest.checks.python_data import data_of
from agenttest.checks.text_actions import require_no_text_actions
from agenttest.common import limits
from agenttest.common.files import json_bytes
from agenttest.common.values import listing, replace, shorten, strictly_json
from agenttest.errors import SetupError
from agenttest.evidence.observation import Observation, Output, ToolCall, Unobserved, Verdict, present
from agenttest.process.supervisor import Command, Ended

Said = Sequence[tuple[str, Output]]
"""Each message of the user's so far, with its answer."""
_REASON_TEXT = 2000


class Shown(Struct, frozen=True):
    values: Mapping[str, Any]
    missing: Mapping[str, str]
    """For each key that is left out, why, with the remedy."""


def shown_of(prepared: Prepared, seen: Observation, said: Said) -> Shown:
    case = prepared.planned.case
    readers: dict[str, Callable[[], Any]] = {
        "output": lambda: whole_output(present(seen.output)),
        "tool_calls": lambda: _tool_calls(seen),
        "requests": lambda: _requests(seen),
        "changed_files": lambda: [change.path for change in present(seen.disk).changes],
        "turns": lambda: [
            {"prompt": prompt, "output": whole_output(output)}
            for prompt, output in (said if case.turns else [(case.full_prompt, present(seen.output))])
        ],
        "workspace": lambda: present(seen.disk) and str(prepared.launch.folders.workspace),
        "row": lambda: _row(case.row),
    }
    values, missing = {}, {}
    for key, read in readers.items():
        try:
            values[key] = strictly_json(read())
        except Unobserved as why:
            missing[key] = str(why)
    return Shown(values, missing)


def _row(row: Mapping[str, Any] | None) -> dict[str, Any]:
    if row is None:
        raise Unobserved("the case was not made from a row. Give it `each`")
    return dict(row)


def _tool_calls(seen: Observation) -> list[dict[str, Any]]:
    """What a check will look for is not known, so any doubt that would stop a ban withholds the list."""
    tools = present(seen.tools)
    if why := tools.blind or tools.unnamed:
        raise Unobserved(why)
    if tools.silent:
        raise Unobserved(f"the provider may have run {listing([*tools.silent])} unseen. Use `tools_must_call`")
    if tools.stray:
        names = listing(sorted({call.name for call in tools.stray}))
        raise Unobserved(
            f"it is not known whether a call of {names} was made: it is in a broken reply, a side call, or an event "
            "that differs from the wire. Use `tools_must_call` and `tools_must_not_call`"
        )
    require_no_text_actions(tools, present(seen.disk))

    def entry(call: ToolCall) -> dict[str, Any]:
        inner = {"inner": list(map(entry, call.inner))} if call.inner else {}
        return {"name": call.name, "args": call.args, "outcome": call.outcome, **inner}

    return list(map(entry, tools.calls))


def _requests(seen: Observation) -> list[dict[str, Any]]:
    requests = present(seen.requests)
    for why in filter(None, [*requests.unseen.values(), requests.elsewhere]):
        raise Unobserved(why)
    keys = ("service", "method", "path", "query", "json", "tool", "args", "status", "source")
    return [{key: getattr(sent, key) for key in keys} for sent in requests.sent]


@contextmanager
def _json_file(value: Any) -> Iterator[str]:
    """Outside the case's folders, and only for one command: a row may hold the answer to a later turn."""
    with tempfile.TemporaryDirectory(prefix="agenttest-result-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "result.json").resolve()
        path.write_bytes(json_bytes(value))
        yield str(path)


def run_with_result(prepared: Prepared, shown: Shown, command: Command, timeout: float) -> Ended:
    with _json_file(shown.values) as path:
        command = replace(command, env={**command.env, RESULT_VARIABLE: path})
        return prepared.boundary.run_step(prepared.job, command, timeout)


def run_check(prepared: Prepared, shown: Shown, name: str, sources: Mapping[str, bytes]) -> Verdict:
    """In a process of its own. `-I` keeps out what the agent left in its workspace or HOME, and PYTHONOPTIMIZE."""
    launch, timeout = prepared.launch, max(prepared.planned.timeout, limits.LEAST_STEP_SECONDS)
    project = launch.project.root
    try:
        command = launch.step_command(["${python}", "-I", "-B", "-u"])
        task = {
            "check": name,
            "project": str(project),
            "file": f"{project}/{file_of(name.partition(':')[0], sources.get)}",
            "sources": {f"{project}/{path}": data.decode("latin-1") for path, data in sources.items()},
            "path": [*(str(project / root) for root in IMPORT_ROOTS), *_python_path(command, launch.folders.root)],
            "data": [f"{project}/{path}" for path in data_of(sources)],
            "values": shown.values,
            "missing": shown.missing,
            "absent": [key for key in _absent(prepared) if not _names(key, sources)],
        }
        with _json_file(task) as path:
            # The sandbox shows the files that a step names.
            argv = [*command.argv, check_main.__file__, path, *(f"{project}/{source}" for source in sources)]
            env = {key: value for key, value in command.env.items() if key != "PYTHONOPTIMIZE"}
            ended = prepared.boundary.run_step(prepared.job, replace(command, argv=argv, env=env), timeout)
    except SetupError as error:
        return Verdict(name, None, str(error))
    holds, reason, unguarded = _verdict_in(ended, timeout)
    reason, printed = (prepared.redactor.text(text).strip() for text in (reason, ended.stderr.text))
    reason = shorten(reason, _REASON_TEXT) + (f"\nIt printed: {printed[-500:]}" if printed and not holds else "")
    return Verdict(name, holds, reason, unguarded, finished=ended.exit_code is not None)


def _absent(prepared: Prepared) -> list[str]:
    """Keys that this case cannot have. That is known, and no gap in its evidence."""
    absent = ["row"] if prepared.planned.case.row is None else []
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


def _verdict_in(ended: Ended, timeout: float) -> tuple[bool | None, str, list[str]]:
    if ended.exit_code is None:
        return None, f"it was still running after {timeout:g}s. Raise `timeout`", []
    lines = [line for line in ended.stdout.text.split("\n") if line.startswith(check_main.VERDICT)]
    if not lines or ended.exit_code or ended.stdout.dropped:
        return None, f"its process exited with code {ended.exit_code} before the check returned", []
    verdicts = [json.loads(line.removeprefix(check_main.VERDICT)) for line in lines]  # one more for each fork
    holds, reason, unguarded = next((verdict for verdict in verdicts if not verdict[0]), verdicts[0])
    return holds, reason, unguarded
