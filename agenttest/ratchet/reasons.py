"""Why losses were accepted. Each reason is a file that is never rewritten, so it outlives suites and merges."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, get_args

from msgspec.structs import asdict

from agenttest.checks.loosening import Kind, within
from agenttest.common.files import write_atomically
from agenttest.common.project import BASELINE, Project
from agenttest.common.values import canonical
from agenttest.errors import UsageError
from agenttest.ratchet.baseline import malformed, parse_versioned, versioned_bytes
from agenttest.ratchet.model import Loss
from agenttest.ratchet.rules import rule_for
from agenttest.ratchet.trees import Tree

FOLDER = f"{BASELINE}/reasons"
_VERSION = 1
_SUFFIX = ".reason.json"
Reasons = Mapping[str, Sequence[Loss]]
"""A reason's id to the losses that it names. The id is in the file, so a renamed or reworded reason is not new."""


def _parse(file: str, data: bytes) -> tuple[str, list[Loss]]:
    value = parse_versioned(file, data, _VERSION, id=str, reason=str, losses=list)
    try:
        losses = [Loss(**keys) for keys in value["losses"]]
    except TypeError:
        raise malformed(file) from None
    if not value["reason"].strip() or any(loss.kind not in get_args(Kind) for loss in losses):
        raise malformed(file)
    return value["id"], losses


def read_reasons(project: Project) -> Reasons:
    files = sorted((project.root / FOLDER).glob(f"*{_SUFFIX}"))
    return dict(_parse(project.relative(path), path.read_bytes()) for path in files)


def ids_in(tree: Tree) -> set[str]:
    ids = set()
    for path, data in tree.read(tree.below(FOLDER, _SUFFIX)).items():
        try:
            ids.add(_parse(path, data)[0])
        except UsageError:  # history cannot be repaired; the name is the id unless someone renamed it
            ids.add(path.rpartition("/")[2].removesuffix(_SUFFIX))
    return ids


def write_reason(project: Project, reason: str, losses: Sequence[Loss]) -> str:
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"
    named = [
        {key: value for key, value in asdict(loss).items() if value is not None and (value or key in ("was", "now"))}
        for loss in losses
    ]
    path = f"{FOLDER}/{name}{_SUFFIX}"
    write_atomically(project.root / path, versioned_bytes(_VERSION, {"id": name, "reason": reason, "losses": named}))
    return path


def uncovered(losses: Iterable[Loss], reasons: Reasons, ids: Iterable[str]) -> list[Loss]:
    """The losses that none of the reasons with these ids names."""
    accepted = [loss for name in ids for loss in reasons.get(name, ())]
    found = []
    for loss in losses:
        here = [other for other in accepted if other.place == loss.place]
        same = next((other for other in here if _names(other, loss)), None)
        if same is None and not (loss.kind == "changed" and _reached(loss, here)):
            found.append(loss)
        elif same is not None and loss.kind == "dropped":
            accepted.remove(same)  # an item that was demanded twice takes two reasons
    return found


def _names(accepted: Loss, loss: Loss) -> bool:
    if accepted.kind != loss.kind:
        return False
    if loss.kind == "added" and rule_for(loss.key).of_paths:
        return within(loss.now, accepted.now)
    return loss.kind == "removed" or canonical([accepted.was, accepted.now]) == canonical([loss.was, loss.now])


def _reached(loss: Loss, steps: Sequence[Loss]) -> bool:
    """Whether accepted steps, with only tightening between them, lead from the old value to the new one."""

    def tightens(was: Any, now: Any) -> bool:
        return not any(rule_for(loss.key).looser(was, now))

    values, left = [loss.was], [step for step in steps if step.kind in ("changed", "removed")]
    while values:
        value = values.pop()
        reached = [step.now for step in left if tightens(value, step.was)]
        if any(tightens(end, loss.now) for end in reached):
            return True
        values += reached
        left = [step for step in left if not tightens(value, step.was)]
    return False
