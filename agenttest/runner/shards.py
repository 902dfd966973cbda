"""Dealing a plan's cases out to several machines."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agenttest.errors import UsageError
from agenttest.files import sha256_of_value
from agenttest.report.model import Shard

if TYPE_CHECKING:
    from agenttest.runner.plan import PlannedCase


def deal(cases: "Sequence[PlannedCase]", shard: str) -> Shard:
    """In turn, so that shards differ by one case at most. The trials of a case stay together for its verdict."""
    given = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", shard)
    if not given or not 1 <= int(given[1]) <= int(given[2]):
        raise UsageError(f"--shard {shard} is not I/N with I from 1 to N. Write the first of three as 1/3.")
    index, count = int(given[1]), int(given[2])
    turns = {stem: turn for turn, stem in enumerate(sorted({planned.slot.stem for planned in cases}))}
    whole = [
        [planned.slot.stem, planned.trial, planned.mode, planned.inputs, planned.slot.lineage().get("tape_sha256")]
        for planned in cases
    ]
    places = [place for place, planned in enumerate(cases) if turns[planned.slot.stem] % count == index - 1]
    return Shard(index=index, count=count, plan_sha256=sha256_of_value(whole), plan_size=len(cases), places=places)
