"""The shape of report.json. `agenttest schema report` is derived from these types."""

from typing import Any, Literal, NotRequired, TypedDict

from agenttest.checks.table import Status as AssertionStatus
from agenttest.observation import FailureKind

VERSION = 1
REPORT_FILE = "report.json"
Mode = Literal["live", "record", "replay", "script"]
Status = Literal["passed", "failed", "skipped", "cancelled"]


class TokenCounts(TypedDict):
    prompt: int
    completion: int
    total: int


class ToolCallRecord(TypedDict):
    name: str
    args: Any


class ViolationRecord(TypedDict):
    kind: str
    resource: str
    expected: NotRequired[bool]


class AssertionRecord(TypedDict):
    id: str
    status: AssertionStatus
    message: str
    expected: Any


class FailureRecord(TypedDict):
    kind: FailureKind
    message: str


class Artifact(TypedDict):
    path: str
    sha256: str
    bytes: int


class Boundary(TypedDict):
    """For each: enforced, observed, enforced and observed, or unobserved."""

    sandbox: bool
    writes: str
    reads: str
    exec: str
    network: str


class Listing(TypedDict):
    """The whole of a list that the receipt holds only the start of."""

    count: int
    sha256: str
    artifact: str


class CaseId(TypedDict):
    suite: str
    name: str
    model: str
    trial: int


class TapeUsed(TypedDict):
    path: str
    sha256: str
    status: str
    lineage: dict[str, Any]


class Receipt(CaseId):
    suite_path: str
    line: int
    agent: str
    agent_version: str | None
    mode: Mode
    status: Status
    failure_kind: FailureKind | None
    error: str | None
    failures: list[FailureRecord]
    """What failed the case apart from its assertions."""
    skip_reason: str | None
    attempts: int
    duration_ms: int
    exit_code: int | None
    agent_status: str | None
    route: str | None
    routes: list[str]
    provider: str | None
    llm_calls: int
    tokens: TokenCounts | None
    cost_usd: float | None
    tool_calls: list[ToolCallRecord]
    changed_files: list[str]
    violations: list[ViolationRecord]
    output: str
    assertions: list[AssertionRecord]
    artifacts: dict[str, Artifact]
    limitations: list[str]
    inputs: dict[str, str]
    """Hashes of what the case was made from."""
    boundary: NotRequired[Boundary]
    listings: NotRequired[dict[str, Listing]]
    tape: NotRequired[TapeUsed]


class Verdict(TypedDict):
    suite: str
    name: str
    model: str
    passes: int
    trials: int
    status: Status
    failure_kind: FailureKind | None


class Summary(TypedDict):
    selected: int
    passed: int
    failed: int
    skipped: int
    cancelled: int


class Source(TypedDict):
    commit: str | None
    dirty: bool | None
    digest: str
    changed_during_run: list[str]


class ReportHead(TypedDict):
    """What is known before the first case starts."""

    schema_version: int
    agenttest_version: str
    run_id: str
    started_at: str
    options: dict[str, Any]
    source: Source
    suites: dict[str, str]
    """Each suite file's hash."""
    planned: list[CaseId]
    outputs: list[str]
    """Paths in the project that the run wrote, and that are therefore not among its sources."""
    artifacts: dict[str, Artifact]
    limitations: list[str]


class Report(ReportHead):
    complete: bool
    duration_ms: int
    summary: Summary
    verdicts: list[Verdict]
    cases: list[Receipt]


def label(case: CaseId | Verdict) -> str:
    model = "" if case["model"] == "default" else f" [{case['model']}]"
    return f"{case['suite']}/{case['name']}{model}"


def count_of(receipt: Receipt, field: Literal["tool_calls", "changed_files", "violations"]) -> int:
    whole = receipt.get("listings", {}).get(field)
    return whole["count"] if whole else len(receipt[field])
