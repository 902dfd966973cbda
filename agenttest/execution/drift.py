"""Whether what a run was made from is still the same: at its end, and whenever someone verifies it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from agenttest.common.files import decode_text, sha256
from agenttest.common.project import Project
from agenttest.common.values import as_dict, json_or_none, listing
from agenttest.errors import UsageError
from agenttest.plan.inputs import FILE_INPUTS, Inputs
from agenttest.plan.planner import Plan
from agenttest.report.runs import Run
from agenttest.report.validator import INPUTS_FILE
from agenttest.suite.agents import Agents
from agenttest.workspace.manifest import ProjectFiles

Listings = Mapping[str, Mapping[str, str]]
IF_ONLY_OUTPUT = "If a file named here is only output, such as a log, first add it to .gitignore."


def changed_suites(project: Project, hashes: Mapping[str, str]) -> Iterator[str]:
    for path, then in hashes.items():
        now = None
        with suppress(OSError, UnicodeDecodeError):
            now = sha256(decode_text((project.root / path).read_bytes()).encode())
        if now != then:
            yield f"the suite {path} {'changed' if now else 'was removed'}"


def changed_inputs(then: Mapping[str, str], now: Mapping[str, str], listings: Listings) -> Iterator[str]:
    for name, noun in FILE_INPUTS.items():
        if then.get(name) != now.get(name):
            old, new = (listings.get(inputs.get(name, ""), {}) for inputs in (then, now))
            files = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
            yield f"{noun} changed" + (f" ({listing(files)})" if files else "")


def names_a_source(change: str) -> bool:
    """Every file that git does not ignore is a source, unless the agent lists its own."""
    return change.startswith(FILE_INPUTS["sources"]) and "(" in change


def changed_since_planning(plan: Plan) -> list[str]:
    changes = dict.fromkeys(changed_suites(plan.project, plan.suite_hashes))
    inputs, agents = Inputs(ProjectFiles(plan.project, plan.outputs, plan.inputs.files.hashes)), Agents(plan.project)
    compared = set()
    for planned in plan.cases:
        key = tuple(planned.inputs.get(name) for name in FILE_INPUTS)
        if key in compared:
            continue
        compared.add(key)
        try:
            agent = planned.agent if planned.agent is planned.suite.inline_agent else agents.named(planned.agent.name)
            now = inputs.of_case(planned.suite, planned.case, agent)
            changes |= dict.fromkeys(changed_inputs(planned.inputs, now, plan.inputs.listings | inputs.listings))
        except UsageError as error:
            changes[str(error)] = None
    return list(changes)


def listings_of(run: Run) -> dict[str, Mapping[str, str]]:
    """For each hash of a run's inputs, the files behind it."""
    artifacts = run.report["artifacts"]
    file = run.artifact_path(artifacts[INPUTS_FILE]) if INPUTS_FILE in artifacts else None
    recorded = as_dict(as_dict(json_or_none(file.read_bytes()) if file else None).get("listings"))
    return {digest: as_dict(files) for digest, files in recorded.items()}
