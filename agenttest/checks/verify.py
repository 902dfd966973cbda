"""Commands that judge the agent's work. The runner runs them; this module says what they are and reads the result."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from agenttest.checks import loosening
from agenttest.checks.table import Finding, Sample, assertion, unless
from agenttest.checks.verify_tools import VERIFY_TOOLS, VerifyTool, checked_something
from agenttest.common.shapes import COMMAND, FLAG, INNER_PATH, NAME, TEMPLATE, choice, either, list_of, record, some
from agenttest.common.values import as_dict, brief, replace
from agenttest.evidence.observation import StepResult, Unobserved

_ALWAYS_SUCCEEDS = re.compile(r"((?<!\|)\| *(tail|head|tee|cat)|(\|\||;) *(true|echo|exit 0))\b[^|;&\n'\")}]*\Z")
_STEP = {
    **record(
        command=COMMAND,
        tool=choice(*VERIFY_TOOLS),
        args=record(
            working_directory=INNER_PATH,
            extra_args=list_of(TEMPLATE),
            **{key: either(TEMPLATE, list_of(TEMPLATE)) for tool in VERIFY_TOOLS.values() for key in tool.arguments},
        ),
        continue_on_failure=FLAG,
    ),
    "format": "verify-step",
}


class VerifyStep(Struct, frozen=True):
    """An entry of `verify.steps`. It has a `command` or a `tool`."""

    command: str | list[str] = ""
    tool: str | None = None
    args: Mapping[str, str | list[str]] = field(default_factory=dict)
    continue_on_failure: bool = False

    @property
    def folder(self) -> str:
        return str(self.args.get("working_directory", "."))


def steps_of(spec: Mapping[str, Any]) -> list[VerifyStep]:
    """The steps of what a suite wrote under `verify`."""
    return [VerifyStep(**step) for step in spec.get("steps", ())]


def check_step(step: dict[str, Any]) -> None:
    """Raise ValueError, with the remedy, for a step that cannot be run. Its values may still be of any type."""
    if ("command" in step) == ("tool" in step):
        raise ValueError("a verify step needs either 'command' or 'tool'.")
    known = ["working_directory"]
    tool = VERIFY_TOOLS.get(str(step.get("tool")))
    if tool:
        known += [*tool.arguments, "extra_args"]
    args = as_dict(step.get("args"))
    for key in args:
        if key not in known:
            raise ValueError(f"this step takes no '{key}'. Its args are: {', '.join(known)}.")
    if step.get("tool") == "node_syntax_check" and not isinstance(args.get("path"), str):
        raise ValueError("node_syntax_check checks one file. Give it as args: {path: FILE}.")


def command_of(step: VerifyStep) -> str | list[str]:
    if step.tool is None:
        return step.command
    return _argv_of(VERIFY_TOOLS[step.tool], step.args)


def _argv_of(tool: VerifyTool, args: Mapping[str, str | list[str]]) -> list[str]:
    options = list(args.get("extra_args", ()))
    targets = []
    for key, flags in tool.arguments.items():
        values = args.get(key, [])
        if isinstance(values, str):
            values = [values]
        for value in values:
            if flags:
                options += [*flags, value]
            else:
                targets.append(value)
    return [*tool.argv, *options, *(targets or tool.default)]


def vouched(step: VerifyStep, result: StepResult) -> StepResult:
    """The result, or an unfinished one if a tool exited 0 and checked nothing."""
    if step.tool is None or result.exit_code != 0 or checked_something(step.tool, result.output):
        return result
    remedy = "Correct the step's args, or see why the tests do not run"
    return StepResult(result.command, None, f"it found nothing to check, or skipped every test. {remedy}")


def _with_script_pinned(spec: dict[str, Any], pin: Callable[[str], object]) -> dict[str, Any]:
    if "script" in spec:
        return spec | {"script": pin(spec["script"])}
    return spec


# A step put in front could repair the workspace for those after it, so steps may only be added at the end.
@assertion(
    "outcome.verify",
    {**record(steps=some(_STEP), script={**TEMPLATE, **NAME}), "minProperties": 1},
    Sample(
        {"steps": [{"command": ["make"]}]},
        {"steps": [StepResult("make", 0)]},
        {"steps": [StepResult("make", 2)]},
    ),
    {"steps": loosening.PREFIX, "script": loosening.KEPT},
    _with_script_pinned,
)
def verify(spec: dict[str, Any], steps: Sequence[StepResult]) -> Finding:
    """Each of `steps` (`{command}` or `{tool, args}`), and `script`, exits 0 in the workspace after the agent."""
    failed = [step for step in steps if step.exit_code]
    unfinished = [step for step in steps if step.exit_code is None]
    if not failed and unfinished:
        raise Unobserved(f"{unfinished[0].command}: {unfinished[0].output}")
    if not steps:
        raise Unobserved("no step was run")
    faults = [f"{step.command} exited {step.exit_code}\n{step.output[-1500:]}".strip() for step in failed]
    finding = unless(faults, f"{len(steps)} of {len(steps)} steps exited 0")
    return replace(finding, warnings=list(_hidden_failures(steps_of(spec))))


def _hidden_failures(steps: Sequence[VerifyStep]) -> Iterator[str]:
    for step in steps:
        if not isinstance(step.command, str) or "pipefail" in step.command:
            continue
        ending = _ALWAYS_SUCCEEDS.search(step.command.strip())
        if ending:
            yield (
                f"The verify command {brief(step.command, 80)} ends in `{ending[0]}`, which succeeds even when what "
                "comes before it fails. Remove that ending."
            )
