"""Commands that judge the agent's work. The runner runs them; this module says what they are and reads the result."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from agenttest.checks import loosening
from agenttest.checks.table import Finding, Sample, assertion, unless
from agenttest.common.shapes import COMMAND, FLAG, INNER_PATH, NAME, TEMPLATE, choice, either, list_of, record, some
from agenttest.common.values import brief, replace
from agenttest.evidence.observation import (
    StepResult,
    Unobserved,
)


class VerifyTool(Struct, frozen=True):
    argv: tuple[str, ...]
    arguments: dict[str, tuple[str, ...]]
    """Each key of `args` that the tool takes, with the flags that go before its value."""
    default: tuple[str, ...] = ()
    """The target when `args` names none."""
    proof: str = ""
    """A regex for output which shows that something was checked. These tools exit 0 when they find nothing."""


_PYTHON = ("${python}", "-m")
_ALWAYS_SUCCEEDS = re.compile(r"((?<!\|)\| *(tail|head|tee|cat)|(\|\||;) *(true|echo|exit 0))\b[^|;&\n'\")}]*\Z")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_A_DOT = r"^(\S+\.py )?[sxX]*\.[.sxX]*( +\[[^\]]*\])?$"
"""A line of progress with a test that passed."""
_GO_PASSED = r"(?s)\A(?=.*--- PASS|(?!.*--- SKIP)).*?\bok\s(?![^\n]*no tests to run)"
# `npm test` may run anything, so it is believed unless node, Mocha, Jest or Vitest says that nothing passed.
_NPM_NONE = r"^\S pass 0$|^ *0 passing|^ *Tests:? +\d+ (skipped|todo)|^No test(s| files) found"
_NPM_PASSED = rf"(?s)\A(?!.*({_NPM_NONE}))|^\S pass [1-9]|\b[1-9]\d* passing|Tests:? [^\n]*\b[1-9]\d* passed"
VERIFY_TOOLS = {
    "go_test": VerifyTool(("go", "test"), {"run": ("-run",), "package": ()}, ("./...",), _GO_PASSED),
    "go_build": VerifyTool(("go", "build"), {"package": ()}, ("./...",), r"(?s)\A(?!.*matched no packages)"),
    "python_pytest": VerifyTool(
        (*_PYTHON, "pytest", "-q"), {"test_path": (), "path": ()}, proof=rf"\b[1-9]\d* passed|{_A_DOT}|::.* PASSED"
    ),
    "python_unittest": VerifyTool(
        (*_PYTHON, "unittest", "discover"),
        {"start_directory": ("-s",), "test_path": ("-s",), "pattern": ("-p",)},
        proof=r"Ran [1-9]",
    ),
    "python_compile_check": VerifyTool(
        (*_PYTHON, "compileall", "-f"), {"path": ()}, (".",), r"(?s)\A(?!.*Can't list).*Compiling"
    ),
    "rust_cargo_test": VerifyTool(("cargo", "test"), {"package": ("-p",), "test_name": ()}, proof=r"[1-9]\d* passed"),
    "rust_cargo_check": VerifyTool(("cargo", "check"), {"package": ("-p",)}),
    "node_npm_test": VerifyTool(("npm", "test"), {}, proof=_NPM_PASSED),
    "node_syntax_check": VerifyTool(("node", "--check"), {"path": ()}),
}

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


def check_step(step: dict[str, Any]) -> None:
    if ("command" in step) == ("tool" in step):
        raise ValueError("a verify step needs either 'command' or 'tool'.")
    tool, args = VERIFY_TOOLS.get(str(step.get("tool"))), step.get("args")
    known = ["working_directory", *([*tool.arguments, "extra_args"] if tool else [])]
    given = args if isinstance(args, dict) else {}
    if unused := [key for key in given if key not in known]:
        raise ValueError(f"this step takes no '{unused[0]}'. Its args are: {', '.join(known)}.")
    if step.get("tool") == "node_syntax_check" and not isinstance(given.get("path"), str):
        raise ValueError("node_syntax_check checks one file. Give it as args: {path: FILE}.")


def vouched(step: dict[str, Any], result: StepResult) -> StepResult:
    proof = VERIFY_TOOLS[step["tool"]].proof if "tool" in step else ""
    output = _COLOUR.sub("", result.output)
    skipped = step.get("tool") == "python_unittest" and _unittest_skipped_all(output)
    if result.exit_code == 0 and (skipped or not re.search(proof, output, re.MULTILINE)):
        remedy = "Correct the step's args, or see why the tests do not run"
        return StepResult(result.command, None, f"it found nothing to check, or skipped every test. {remedy}")
    return result


def _unittest_skipped_all(output: str) -> bool:
    """A skipped class or subtest counts as skipped and not as run, so the totals alone can mislead."""
    totals = re.findall(r"Ran (\d+) tests? in .*\s+OK \(.*skipped=(\d+)", output)
    passed = re.search(rf"{_A_DOT}|\.\.\. ok$", output, re.MULTILINE)
    return bool(totals) and int(totals[-1][1]) >= int(totals[-1][0]) and not passed


def command_of(step: dict[str, Any]) -> str | list[str]:
    if "command" in step:
        command: str | list[str] = step["command"]
        return command
    tool, args = VERIFY_TOOLS[step["tool"]], step.get("args", {})
    options, targets = [*args.get("extra_args", ())], []
    for key, flags in tool.arguments.items():
        for value in [args[key]] if isinstance(args.get(key), str) else args.get(key, ()):
            if flags:
                options += [*flags, value]
            else:
                targets.append(value)
    return [*tool.argv, *options, *(targets or tool.default)]


def _with_script_pinned(spec: dict[str, Any], pin: Callable[[str], object]) -> dict[str, Any]:
    return {key: pin(value) if key == "script" else value for key, value in spec.items()}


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
    return replace(finding, warnings=list(_hidden_failures(spec.get("steps", ()))))


def _hidden_failures(steps: Sequence[dict[str, Any]]) -> Iterator[str]:
    for command in (step["command"] for step in steps if isinstance(step.get("command"), str)):
        if "pipefail" not in command and (ending := _ALWAYS_SUCCEEDS.search(command.strip())):
            yield (
                f"The verify command {brief(command, 80)} ends in `{ending[0]}`, which succeeds even when what "
                "comes before it fails. Remove that ending."
            )
