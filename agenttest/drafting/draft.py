"""Planning a case that is in no file yet, and writing down what it did."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from agenttest.checks import TIERS
from agenttest.checks.outcome import must_succeed
from agenttest.checks.security import tools_must_not_call
from agenttest.common.files import decode_text, sha256, write_atomically
from agenttest.common.project import Project, file_name, shown_path
from agenttest.common.values import listing, replace
from agenttest.drafting.suite_text import as_yaml, lacks_cases, with_case
from agenttest.errors import UsageError
from agenttest.evidence.observation import CANONICAL_TOOLS
from agenttest.plan.options import RunOptions
from agenttest.plan.planned import Plan
from agenttest.plan.planner import plan_suites
from agenttest.report.model import Receipt
from agenttest.suite.loader import build_suite, find_suite_files, load_suite
from agenttest.suite.model import Suite
from agenttest.suite.schema import SUITE
from agenttest.suite.yaml_reader import parse_document

_NAME_WORDS = 5


class Draft:
    def __init__(self, project: Project, suites: Sequence[str], prompt: str, name: str | None) -> None:
        files = find_suite_files(project, suites)
        if len(files) > 1:
            raise UsageError(f"say which of {len(files)} suites gets the case, as in --suite {shown_path(files[0])}")
        if not prompt.strip():
            raise UsageError("the prompt is empty. Give what a user would ask the agent.")
        self._project, self.path, self._prompt = project, files[0], prompt
        if re.search("[\ud800-\udfff]", prompt + (name or "")):
            raise UsageError("the prompt or the name is not valid text. Give it in UTF-8.")
        text = decode_text(self.path.read_bytes())
        self._sha256 = sha256(text.encode())
        cases = [] if lacks_cases(text) else load_suite(self.path).cases
        taken = {file_name(case.name).casefold() for case in cases}
        if name is not None and file_name(name).casefold() in taken:
            raise UsageError(f"{shown_path(self.path)} already has a case named '{name}'. Give another --name.")
        stem = "_".join(re.findall(r"\w+", prompt.lower())[:_NAME_WORDS])[:40] or "case"
        names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        self.name = name or next(free for free in names if file_name(free).casefold() not in taken)

    def plan(self, options: RunOptions) -> Plan:
        """With the suite's first model alone."""
        _, suite = self._added(self._case({}))
        if suite.cases[-1].row is not None:
            raise UsageError("`defaults` has `each`, and one run cannot speak for every row. Draft in another suite.")
        case = replace(suite.cases[-1], models=suite.cases[-1].models[:1], repeat=1)
        options = replace(options, paths=[self.path], profile="record", include_quarantined=True)
        plan = plan_suites(self._project, options, [replace(suite, cases=[case], sha256=self._sha256)])
        self._given, self._mapped = plan.cases[0].expect, plan.cases[0].agent.tool_map.tools is not None
        # What a ban needs is prepared only for a case that has one.
        plan.cases[0] = replace(plan.cases[0], drafts=True, expect={tools_must_not_call.id: [], **self._given})
        return plan

    def append(self, receipt: Receipt) -> str:
        """Returns the case as YAML. What the suite's defaults assert already is left out."""
        drafted = {}
        for result in receipt["assertions"]:
            given, value = self._given.get(result["id"]), result["expected"]
            if given is None:
                drafted[result["id"]] = value
            elif isinstance(value, list) and value[len(given) :]:
                drafted[result["id"]] = value[len(given) :]
        case = self._case(drafted)
        try:
            data, _ = self._added(case)
        except UsageError as error:
            raise UsageError(f"{error}\nThe case was not added. Here it is:\n{as_yaml(case)}") from None
        _replace(self.path.resolve(), data)
        return as_yaml(case)

    def advice(self, receipt: Receipt) -> str | None:
        """Without a tool map, a ban on the file tools would be unobserved, so none is drafted. The exception
        is an agent that has tools of those very names."""
        unknown = sorted({call["name"] for call in receipt["tool_calls"]} - set(CANONICAL_TOOLS))
        bans = (result["expected"] for result in receipt["assertions"] if result["id"] == tools_must_not_call.id)
        if self._mapped or not unknown or any(name in ban for ban in bans for name in ("file_write", "file_delete")):
            return None
        return (
            f"file_write and file_delete are not banned, since what {listing(unknown)} can do is not known. Say so in "
            f"the agent's definition, as in `tools: {{{unknown[0]}: []}}` for a tool that touches no file."
        )

    def _case(self, assertions: Mapping[str, Any]) -> dict[str, Any]:
        expect: dict[str, dict[str, Any]] = {tier: {} for tier in TIERS}
        for key, value in {must_succeed.id: True, **assertions}.items():
            tier, _, name = key.partition(".")
            expect[tier][name] = value
        return {"name": self.name, "prompt": self._prompt, "expect": {t: keys for t, keys in expect.items() if keys}}

    def _added(self, case: Mapping[str, Any]) -> tuple[bytes, Suite]:
        """From the file as it is now, since a user may edit it while the agent runs."""
        data, file = self.path.read_bytes(), shown_path(self.path)
        encoding = json.detect_encoding(data)
        try:
            data = with_case(data.decode(encoding), case).encode(encoding)
        except (UsageError, UnicodeError) as error:
            raise UsageError(f"{file}: {error}") from None
        return data, build_suite(parse_document(data, file, SUITE), self.path)


def _replace(path: Path, data: bytes) -> None:
    mode = path.stat().st_mode
    write_atomically(path, data)
    path.chmod(mode)
