"""From a loaded suite to the facts that decide how much it checks."""

import json
import posixpath
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from agenttest.checks import ASSERTIONS
from agenttest.checks.facts import Facts, assertion_facts, spread
from agenttest.checks.judge import judge
from agenttest.checks.table import in_turn
from agenttest.checks.verify import verify
from agenttest.common.files import sha256_of_value
from agenttest.common.values import canonical
from agenttest.ratchet.model import Entry
from agenttest.ratchet.rules import ANY_CHANGE, rule_for
from agenttest.ratchet.step_files import ABSENT, Digest, Imported, check_facts, step_facts
from agenttest.suite.agents import build_agent
from agenttest.suite.model import Agent, Case, Model, Simulation, Suite
from agenttest.suite.roles import guarded_keys
from agenttest.suite.schema import AGENT

_LONGEST = 120
_AGENT_LISTS = ("normalize", "side_calls")


def entry_of(
    suite: Suite,
    path: str,
    agent: Agent | None,
    tapes: Mapping[str, Sequence[str]],
    digest: Digest,
    paths: Collection[str] = (),
    imported: Imported = lambda _module: (),
) -> Entry:
    """`paths` are the project's committed files."""
    settings = {
        "tier": suite.tier,
        "quarantined": suite.quarantined or None,
        "strict": suite.strict or None,
        "manifest": _file(suite.manifest, digest) if suite.manifest else None,
    }
    cases = {
        case.name: case_facts(case, tapes.get(case.name, ()), digest, paths) | tidy(check_facts(case, digest, imported))
        for case in suite.cases
    }
    seen, preset = {}, {}
    if agent:
        # Its own keys only, so that a new version of a preset's command is no loss.
        seen = agent_facts(agent.definition) | _whole(guarded_keys(agent.own_keys, AGENT)) | {"defined": True}
        if base := agent.own_keys.get("extends"):
            preset = agent_facts(build_agent(base, {"extends": base}).definition)
    return Entry(
        suite.name,
        path,
        tidy(settings),
        tidy(seen | {"name": suite.agent_name}),
        dict(sorted(cases.items())),
        preset=preset,
    )


def agent_facts(definition: Mapping[str, Any]) -> Facts:
    sandbox = definition.get("sandbox", False)
    facts = {
        "sources": definition.get("sources"),
        "matching": definition.get("matching"),
        "reports_tools": definition.get("reports_tools") or None,
        "tools_in_text": definition.get("tools_in_text") or None,
        **{f"judged_by_disk.{tool}": True for tool in definition.get("judged_by_disk", ())},
        "network": "open" if definition.get("network") == "open" else None,
        "sandbox": sandbox is not False or None,
        "sandbox.read": sandbox.get("read") or None if isinstance(sandbox, Mapping) else None,
        **{key: value or None for key, value in definition.items() if key in _AGENT_LISTS or key.startswith("ignore_")},
        **{f"tools.{own}": names for own, names in definition.get("tools", {}).items()},
        **spread("routes", definition.get("routes", {})),
    }
    return tidy(facts)


def case_facts(case: Case, tapes: Sequence[str], digest: Digest, paths: Collection[str]) -> Facts:
    judged_by = case.judge if any(judge.id in part.expect for part in case.parts) else None
    facts = {
        "models": [model.name for model in case.models],
        "tapes": tapes or None,
        "recording": case.recording,
        "model_script": case.model_script is not None or None,
        "model_script.turns": _short(case.model_script),
        "tags": case.tags or None,
        "timeout": case.timeout,
        **{f"upstream.{model.name}": _upstream(model) for model in case.models},
        "judge.upstream": judged_by and _upstream(judged_by),
        **_expected(case, digest, paths),
        **_turn_facts(case, digest, paths),
        **_service_facts(case),
        "skip": case.skip is not None or None,
        "allow_skip": case.allow_skip or None,
        "requires.executables": case.executables or None,
        "ignore_changes": case.workspace.ignore_changes or None,
        "faults": case.faults or None,
        "judge": judged_by and judged_by.name,
        "repeat": case.repeat,
        "min_pass_rate": float(case.min_pass_rate),
        **spread("budget", case.budget),
        # A lower price stretches a budget, and so does a first one in place of the library's.
        **{f"price.{model.name}": model.price or "library" for model in case.models if "usd" in case.budget},
    }
    return tidy(facts | _whole(case.guarded))


def _expected(case: Case, digest: Digest, paths: Collection[str]) -> Facts:
    facts = step_facts(case, digest, paths)
    for key, expected in case.expect.items():
        if (declared := ASSERTIONS[key]).hard:
            find = _with_workspace(case, digest) if declared is verify else digest
            facts |= assertion_facts(declared, expected, partial(_file, digest=find))
    return facts


def _turn_facts(case: Case, digest: Digest, paths: Collection[str]) -> Facts:
    """More messages from a simulated user are more attempts for the agent."""
    facts: Facts = {"turns": len(case.turns) or None}
    for number, (turn, part) in enumerate(zip(case.turns, case.parts[1:], strict=True), 1):
        facts |= {in_turn(number, fact): value for fact, value in _expected(part, digest, paths).items()}
        if isinstance(turn.said, Simulation):
            facts[in_turn(number, "max_turns")] = turn.said.max_turns
    return facts


def _service_facts(case: Case) -> Facts:
    """A further service is a further host that the agent may reach."""
    if case.services is None:
        return {}
    services = case.services.values()
    switches = [{s.name: key} for s in services for key in ("live", "discard", "always_seen") if getattr(s, key)]
    rules = [{s.name: rule} for s in services for rule in (*s.ignore_fields, *s.normalize)]
    return {
        "services": [{s.name: s.url or s.mcp} for s in services],
        "services.excuses": [*switches, *rules] or None,
        "services.env": [{s.name: s.env} for s in services if s.env] or None,
    }


def _upstream(model: Model) -> str:
    return model.upstream or "default"


def _whole(keys: Mapping[str, Any]) -> Facts:
    return {ANY_CHANGE + path: _short(value) for path, value in keys.items()}


def _short(value: Any) -> Any:
    """A long value as a hash, to keep the baseline readable."""
    return value if len(canonical(value)) <= _LONGEST else {"sha256": sha256_of_value(value)}


def _with_workspace(case: Case, digest: Digest) -> Digest:
    """A verify script is looked for in the workspace first."""

    def find(path: str) -> str:
        spec, path = case.workspace, path.removeprefix("${workspace}/")
        if inline := [file.content for file in spec.files if file.path == path]:
            return sha256_of_value(inline[-1])
        in_fixture = digest(posixpath.normpath(f"{spec.fixture}/{path}")) if spec.fixture else ABSENT
        return digest(path) if in_fixture == ABSENT else in_fixture

    return find


def _file(name: str, digest: Digest) -> dict[str, str]:
    path = posixpath.normpath(name.replace("${project}", "."))
    return {"path": path, "sha256": digest(path)}


def tidy(facts: Facts) -> Facts:
    """As JSON gives it back, in an order that does not depend on how the suite was written."""
    tidy: Facts = json.loads(canonical({key: value for key, value in facts.items() if value is not None}))
    for key, value in tidy.items():
        if (kind := rule_for(key).items) in ("set", "multiset"):
            items = value if isinstance(value, list) else [value]
            texts = [canonical(item) for item in items]
            tidy[key] = [json.loads(text) for text in sorted(texts if kind == "multiset" else set(texts))]
    return tidy
