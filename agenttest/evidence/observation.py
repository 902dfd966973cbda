"""What the three witnesses (wire, disk, process) saw of one case. Checks read nothing else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

CANONICAL_TOOLS = ("file_read", "file_write", "file_delete", "shell")

FailureKind = Literal[
    "security", "tape", "budget", "interaction", "timeout", "infra", "agent", "assertion", "unobserved"
]
"""In order of precedence: a case that fails in several ways reports the first."""


class Unobserved(Exception):
    """The evidence that a check needs is not there. The message is the remedy."""


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    message: str


@dataclass(frozen=True)
class Tokens:
    prompt: int
    completion: int
    cache_read: int = 0
    cache_written: int = 0
    """Both are part of `prompt`, and priced differently."""

    @property
    def total(self) -> int:
        return self.prompt + self.completion


@dataclass(frozen=True)
class ToolCall:
    name: str
    args: Any = field(default_factory=dict)
    """A mapping, or the raw text where that was not a JSON object."""
    id: str | None = None
    canonical: tuple[str, ...] | None = None
    """None where the agent's `tools` does not mention it."""
    turn: int | None = None
    """Which model call asked for it; None if only the agent reported it."""
    event: int | None = None
    """Its place among the agent's events; None if it was seen only on the wire."""
    ok: bool | None = None
    duration_ms: float | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *(self.canonical or ()))

    def precedes(self, later: "ToolCall") -> bool:
        if self.turn is not None and later.turn is not None:
            return self.turn < later.turn
        return self.event is not None and later.event is not None and self.event < later.event


@dataclass(frozen=True)
class Route:
    route: str
    family: str | None = None
    decided_by: str | None = None


@dataclass(frozen=True)
class Change:
    path: str
    kind: Literal["added", "deleted", "modified", "replaced"]
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.path} ({self.detail or self.kind})"


@dataclass(frozen=True)
class StepResult:
    command: str
    exit_code: int | None
    """None if the step could not start or ran out of time."""
    output: str = ""


@dataclass(frozen=True)
class Ruling:
    rubric: str
    met: bool
    reason: str


@dataclass(frozen=True, order=True)
class Violation:
    kind: str
    resource: str
    expected: bool = False


@dataclass(frozen=True)
class Access:
    """A write, a read, a program or a connection that the trace shows, whether or not it succeeded."""

    kind: str
    resource: str
    alias: str | None = None
    """Where a program's links lead."""


@dataclass(frozen=True)
class Scope:
    """What the case allows. Paths are absolute globs."""

    workspace: str = "/workspace"
    changeable: Sequence[str] = ()
    """`write_allowed` alone; `writes` adds the manifest, or defaults to the workspace."""
    writes: Sequence[str] = ()
    reads: Sequence[str] = ()
    programs: Sequence[str] = ()
    excuses: Sequence[Mapping[str, str]] = ()
    unknown: str | None = None
    """Why the manifest could not be read."""


@dataclass(frozen=True)
class Observation:
    exit_code: int | None = 0
    status: str | None = "ok"
    output: str = ""
    output_cut: bool = False
    routes: Sequence[Route] = ()
    stray_routes: Sequence[Route] = ()
    """Seen on the wire, of an agent whose events name its routes: not counted, but still forbidden."""
    routes_visible: bool = False
    """Had a route been taken, it would have been seen."""
    state: Mapping[str, Any] = field(default_factory=dict)

    llm_calls: int = 0
    tokens: Tokens | None = None
    calls_without_usage: int = 0

    tool_calls: Sequence[ToolCall] = ()
    stray_tool_calls: Sequence[ToolCall] = ()
    """Not counted, but still forbidden: from a broken reply, a side call, or an event that differs from the wire."""
    tools_blind: str | None = None
    """Why `tool_calls` may be incomplete, with the remedy."""
    tools_offered: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Tool name to its declared parameters."""
    tools_mapped: bool = False
    judged_by_disk: Sequence[str] = ()
    """Tools that, like a shell, can do what the file tools do."""

    changes: Sequence[Change] = ()
    read_file: Callable[[str], bytes | None] = field(default=lambda path: None)
    """A workspace file as the agent left it, or None. May raise Unobserved."""
    verify_steps: Sequence[StepResult] = ()
    rulings: Sequence[Ruling] = ()
    unjudged_because: str = "the case had already failed"

    scope: Scope = Scope()
    sandboxed: bool = False
    accesses: Sequence[Access] | None = None
    """None without a whole trace."""
    untraced_because: str = ""
    violations: Sequence[Violation] = ()
    """What the other assertions found, for the late ones."""
