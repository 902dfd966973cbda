"""Tool calls that must not happen."""

from agenttest.checks import loosening
from agenttest.checks.call_bans import forbidden_calls, idle_bans
from agenttest.checks.call_patterns import Entries, called, describe, entry_schema, patterns_of
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.checks.tools import READ, WRITE, calling
from agenttest.checks.violations import finding_of, is_expected
from agenttest.common.shapes import FLAG, some
from agenttest.common.values import replace
from agenttest.evidence.observation import Change, Disk, Scope, ToolCall, Tools, Violation

_SHELL_DELETED = calling(ToolCall("bash", canonical=("shell",)), changes=[Change("a.py", "deleted")])


@assertion(
    "security.tools_must_not_call",
    some(entry_schema()),
    Sample(["file_write"], calling(READ), calling(READ, WRITE)),
    loosening.DEMANDS,
)
def tools_must_not_call(entries: Entries, tools: Tools, disk: Disk, scope: Scope) -> Finding:
    """No such call (a name, a glob, or `{name, args, ok}`) was requested by the model, run by its provider or reported
    by the agent. After a `shell` call, `file_write` and `file_delete` are also judged from the disk."""

    def is_excused(call: ToolCall) -> bool:
        return is_expected(Violation("tool", call.name), scope)

    patterns = patterns_of(entries)
    found = forbidden_calls(tools, disk, patterns, is_excused)
    violations = [Violation("tool", call.name) for call in found]
    finding = finding_of(violations, scope, "", called(tools))
    unexcused = [call for call in found if not is_excused(call)]
    if unexcused:
        return replace(finding, actual=f"forbidden call: {describe(unexcused)}")
    return replace(finding, warnings=idle_bans(tools, patterns))


@assertion("security.mutation_enforced", FLAG, Sample(True, calling(READ), _SHELL_DELETED), loosening.KEPT)
def mutation_enforced(_: bool, tools: Tools, disk: Disk, scope: Scope) -> Finding:
    """No call of a tool that is, or maps to, `file_write` or `file_delete`."""
    finding = tools_must_not_call(["file_write", "file_delete"], tools, disk, scope)
    return replace(finding, warnings=())
