"""`--shard`: dealing the cases of a plan to several runs."""

import re
from collections.abc import Sequence

from agenttest.common.files import sha256_of_value
from agenttest.errors import UsageError
from agenttest.plan.planned import PlannedCase
from agenttest.report.model import Shard


def deal(cases: Sequence[PlannedCase], shard: str) -> Shard:
    """Deal the cases in turn, so that shards differ by one at most. A case's trials stay together for its verdict."""
    index, count = _parse(shard)
    stems = sorted({planned.slot.stem for planned in cases})
    own_stems = set(stems[index - 1 :: count])
    places = [place for place, planned in enumerate(cases) if planned.slot.stem in own_stems]
    return Shard(index=index, count=count, plan_sha256=_plan_sha256(cases), plan_size=len(cases), places=places)


def _parse(shard: str) -> tuple[int, int]:
    given = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", shard)
    if not given or not 1 <= int(given[1]) <= int(given[2]):
        raise UsageError(f"--shard {shard} is not I/N with I from 1 to N. Write the first of three as 1/3.")
    return int(given[1]), int(given[2])


def _plan_sha256(cases: Sequence[PlannedCase]) -> str:
    """`merge` joins only shards that agree on this hash."""
    described = []
    for planned in cases:
        tape_sha256 = planned.slot.lineage().get("tape_sha256")
        described.append([planned.slot.stem, planned.trial, planned.mode, planned.inputs, tape_sha256])
    return sha256_of_value(described)
