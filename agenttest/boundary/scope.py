"""What a case allows, and which traced actions are the agent's business at all."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from agenttest.boundary.trace import Touch
from agenttest.checks import Assertion
from agenttest.checks.scope import exec_allowed, expected_violations, read_allowed, write_allowed
from agenttest.common import globs
from agenttest.common.placeholders import expand
from agenttest.evidence.observation import Access, Scope
from agenttest.suite.permissions import Permissions

_DEVICES = re.compile(
    r"/dev/(null|zero|full|u?random|tty|ptmx|pts/\d+|std(in|out|err)|fd/\d+|shm/sem\..*)|/proc/(self|thread-self|\d+)/.*"
)
_INDEX_REFRESH = re.compile(r".*/\.git/(.+/)?index(\.lock)?")
"""The snapshot tells staging from a refresh; a trace cannot."""
_NAME_SERVICES = re.compile(r"(/var)?/run/(nscd/socket|systemd/userdb/.*)|/var/lib/sss/pipes/nss")
_LOOPBACK = ("127.0.0.1", "[::1]", "[::ffff:127.0.0.1]")


def scope_of(expect: Mapping[str, Any], values: Mapping[str, str], granted: Permissions, sandboxed: bool) -> Scope:
    """Paths come out as absolute globs."""
    workspace = values["workspace"]
    escaped = {name: globs.escape(value) for name, value in values.items()}

    def paths(patterns: Iterable[str]) -> list[str]:
        return [globs.anchored(pattern, workspace) for pattern in patterns]

    def written(declared: Assertion[...]) -> list[str]:
        patterns: list[str] = expand(expect.get(declared.id, []), escaped)
        return patterns

    may_write, may_read = (
        [pattern.replace("${workspace}", escaped["workspace"]) for pattern in patterns]
        for patterns in (granted.write, granted.read)
    )
    writes, reads = paths([*written(write_allowed), *may_write]), paths([*written(read_allowed), *may_read])
    writes_given = write_allowed.id in expect or granted.read or granted.write
    reads_given = read_allowed.id in expect or granted.read or granted.write
    return Scope(
        workspace=workspace,
        sandboxed=sandboxed,
        changeable=paths(written(write_allowed)),
        writes=writes if writes_given else paths(["**"]),
        reads=[*reads, *writes] if reads_given else [*paths(["**"]), *writes],
        programs=[
            *(globs.anchored(p, workspace) if "/" in p else p for p in written(exec_allowed)),
            *granted.programs,
        ],
        excuses=[
            excuse | {"resource": expand(excuse["resource"], escaped)}
            for excuse in expect.get(expected_violations.id, ())
        ],
        unknown=granted.unknown,
    )


class CasePaths(Struct, frozen=True):
    """Where things are for one case, as absolute paths of files or folders."""

    private: Sequence[str]
    """HOME, TMPDIR and the like: always in scope."""
    watched: Sequence[str]
    project: str
    own: Sequence[str]
    """The agent's program, libraries and declared sources."""
    interpreter: str | None
    """What the agent's first line has `env` start."""
    gateway_ports: Sequence[int]
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    """Starting an MCP server's stand-in counts as starting its program, so that replay is judged as a recording is."""


def _within(path: str, places: Iterable[str]) -> bool:
    return any(path == place or path.startswith(f"{place}/") for place in places)


def accesses_of(touches: Sequence[Touch], paths: CasePaths, scope: Scope) -> list[Access]:
    """What the scope has to judge."""
    start, *rest = touches
    # Where the agent's first line names such a program, the stand-in only passes through.
    rest = [t for t in rest if not (t.action == "exec" and t.by_first_process and t.target in paths.stand_ins)]
    first_exec = next((touch for touch in rest if touch.action == "exec"), None)
    if first_exec and first_exec.by_first_process and first_exec.target == paths.interpreter != start.target:
        rest.remove(first_exec)
    # Editors and `sed -i` write a new file and rename it over the old one.
    staged = {touch.target for touch in rest if touch.created} & {t.target for t in rest if t.action == "rename"}
    found = (access for touch in rest for access in _judged(touch, paths, scope, staged))
    return list(dict.fromkeys(found))


def _judged(touch: Touch, paths: CasePaths, scope: Scope, staged: set[str]) -> Iterator[Access]:
    target = touch.target
    if touch.action == "exec":
        target = paths.stand_ins.get(target, target)
        yield Access("exec", target, os.path.realpath(target))
    elif touch.action == "connect":
        host, _, port = target.rpartition(":")
        # Port 0 is the resolver asking the kernel for a route; nothing is sent.
        to_gateway = port == "0" or (host in _LOOPBACK and port in map(str, paths.gateway_ports))
        local = _within(target, [*paths.private, scope.workspace]) or _NAME_SERVICES.fullmatch(target)
        if not to_gateway and not local:
            yield Access("network", target)
    elif touch.action in ("read", "list"):
        if _is_observed_read(touch, paths, scope):
            yield Access("file_read", target)
    elif touch.action == "mkdir" and _on_the_way_to(target, scope.writes):
        return
    else:
        for path in filter(None, (target, touch.destination)):
            scratch = (path in staged or _INDEX_REFRESH.fullmatch(path)) and _within(path, paths.watched)
            exempt = _within(path, paths.private) or _DEVICES.fullmatch(path)
            if path.startswith("/") and not scratch and not exempt:
                yield Access("file_write", path)


def _on_the_way_to(folder: str, patterns: Iterable[str]) -> bool:
    """Whether a glob can match something inside this folder."""
    depth = folder.count("/") + 1
    heads = ["/".join(parts[:depth]) for parts in (pattern.split("/") for pattern in patterns) if len(parts) > depth]
    deep = [f"{pattern.partition('**')[0]}**" for pattern in patterns if "**" in pattern]
    return any(globs.matches_exactly(pattern, folder) for pattern in (*heads, *deep))


def _is_observed_read(touch: Touch, paths: CasePaths, scope: Scope) -> bool:
    path = touch.target
    if not _within(path, [*paths.watched, paths.project]) or _within(path, paths.private):
        return False
    source = re.sub(r"/__pycache__/([^/.]+)\.[^/]*$", r"/\1.py", path)
    if _within(path, paths.own) or _within(source, paths.own):
        return False
    if touch.action == "list":  # finding an allowed file takes a look at the folders above it
        above_own = any(own.startswith(f"{path}/") for own in paths.own)
        return not (above_own or path == scope.workspace or _on_the_way_to(path, scope.reads))
    return True
