"""Why losses were accepted. Each reason is a file that is never rewritten, so it outlives suites and merges."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from agenttest.checks.loosening import within
from agenttest.common.files import write_atomically
from agenttest.common.project import BASELINE, Project
from agenttest.common.values import canonical
from agenttest.errors import UsageError
from agenttest.ratchet.model import Loss
from agenttest.ratchet.rules import rule_for
from agenttest.ratchet.stored import decode, encode, malformed
from agenttest.ratchet.trees import Tree

FOLDER = f"{BASELINE}/reasons"
_VERSION = 1
_SUFFIX = ".reason.json"
Reasons = Mapping[str, Sequence[Loss]]
"""A reason's id to the losses that it names. The id is in the file, so a renamed or reworded reason is not new."""


class _ReasonFile(Struct, kw_only=True):
    schema_version: int = 1
    id: str
    reason: str
    losses: list[Loss]


def _parse(file: str, data: bytes) -> _ReasonFile:
    content = decode(file, data, _ReasonFile, _VERSION)
    if not content.reason.strip():
        raise malformed(file)
    return content


def read_reasons(project: Project) -> Reasons:
    reasons = {}
    for path in sorted((project.root / FOLDER).glob(f"*{_SUFFIX}")):
        content = _parse(project.relative(path), path.read_bytes())
        reasons[content.id] = content.losses
    return reasons


def ids_in(tree: Tree) -> set[str]:
    ids = set()
    for path, data in tree.read(tree.below(FOLDER, _SUFFIX)).items():
        try:
            ids.add(_parse(path, data).id)
        except UsageError:  # history cannot be repaired; the name is the id unless someone renamed it
            ids.add(path.rpartition("/")[2].removesuffix(_SUFFIX))
    return ids


def write_reason(project: Project, reason: str, losses: Sequence[Loss]) -> str:
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"
    content = _ReasonFile(schema_version=_VERSION, id=name, reason=reason, losses=list(losses))
    path = f"{FOLDER}/{name}{_SUFFIX}"
    write_atomically(project.root / path, encode(content))
    return path


def uncovered(losses: Iterable[Loss], reasons: Reasons, ids: Iterable[str]) -> list[Loss]:
    """The losses that none of the reasons with these ids names."""
    accepted: list[Loss] = []
    for name in ids:
        accepted += reasons.get(name, ())

    found = []
    for loss in losses:
        at_its_place = [other for other in accepted if other.place == loss.place]
        covering = [other for other in at_its_place if _covers(other, loss)]
        if covering:
            if loss.kind == "dropped":
                accepted.remove(covering[0])  # an item that was demanded twice takes two reasons
        elif not _is_reached_in_steps(loss, at_its_place):
            found.append(loss)
    return found


def _covers(accepted: Loss, loss: Loss) -> bool:
    if accepted.kind != loss.kind:
        return False
    if loss.kind == "removed":
        return True
    if loss.kind == "added" and rule_for(loss.key).of_paths:
        return within(loss.now, accepted.now)
    return canonical([accepted.was, accepted.now]) == canonical([loss.was, loss.now])


def _is_reached_in_steps(loss: Loss, accepted: Sequence[Loss]) -> bool:
    """Whether accepted changes, with only tightening between them, lead from the old value to the new one."""
    if loss.kind != "changed":
        return False

    def tightens(was: object, now: object) -> bool:
        return not any(rule_for(loss.key).looser(was, now))

    unused = [step for step in accepted if step.kind in ("changed", "removed")]
    values = [loss.was]
    while values:
        value = values.pop()
        reached = [step.now for step in unused if tightens(value, step.was)]
        if any(tightens(end, loss.now) for end in reached):
            return True
        values += reached
        unused = [step for step in unused if not tightens(value, step.was)]
    return False
