"""What a user should hear, once, before a run."""

import re
from collections.abc import Iterator
from itertools import chain

from agenttest.common.values import texts_in
from agenttest.plan.planned import Plan, PlannedCase
from agenttest.suite.misnamed import misnamed_suites

_PROJECT_SETTINGS = (
    *("CLAUDE.md", "AGENTS.md", "GEMINI.md", ".claude/CLAUDE.md"),
    *(".claude/skills", ".agents/skills", ".codex/skills", ".gemini/skills", ".opencode/skills", ".pi/skills"),
    *(".mcp.json", ".codex/config.toml", ".gemini/settings.json", "opencode.json"),
)


def _has(planned: PlannedCase, name: str) -> bool:
    paths = chain(planned.files.workspace, (file.path for file in planned.case.workspace.files))
    return any(path == name or path.startswith(f"{name}/") for path in paths)


def warnings_for(plan: Plan) -> Iterator[str]:
    yield from misnamed_suites(plan.project, {planned.suite.path for planned in plan.cases})
    for planned in plan.cases:
        case = planned.case
        written = [case.prompt, *(turn.said for turn in case.turns), case.expect, *(turn.expect for turn in case.turns)]
        if case.row is None and any(re.search(r"(?<!\$)\$\{row\.", text) for text in texts_in(written)):
            yield f"The case {case.name} has no `each`, so ${{row...}} in it is plain text. For a table, add `each`."
    if plan.options.debug and not all(planned.leaves_stdin_free for planned in plan.cases):
        yield "The agent's stdin carries its prompt or its interaction_script, so a debugger cannot read your keys."
    cases = [planned for planned in plan.cases if planned.agent.approves_commands and not planned.case.skip]
    if loose := sorted({p.agent.name for p in cases if p.pays and not p.sandboxed}):
        yield (
            f"{', '.join(loose)} runs a live model's commands without asking, with your permissions and no sandbox. "
            "Confine it with --sandbox."
        )
    present = [name for name in _PROJECT_SETTINGS if cases and (plan.project.root / name).exists()]
    if lacking := [name for name in present if not all(_has(planned, name) for planned in cases)]:
        yield (
            f"The project has {', '.join(lacking)}, which the workspace lacks, so the agent runs without. "
            f"To test with them, set workspace.include: [{', '.join(lacking)}]"
        )
