"""The agent's answer as JSON, and whether it is the declared envelope."""

import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from agenttest.checks import loosening
from agenttest.checks.answer_schema import misfits
from agenttest.checks.output import whole_output
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common.shapes import MAPPING, NAME, Schema, either
from agenttest.common.values import brief, parse_json, shorten
from agenttest.evidence.observation import (
    Output,
)

SHOWN_FAULTS = 5
_FENCE = re.compile(r"(`{3,}|~{3,})([^`]*)")


class NoAnswer(Exception):
    """Why the output holds no one JSON value."""


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{shorten(text, 30)} is not a JSON number")
    return number


def _strict_json(text: str) -> Any:
    parse_json(text)  # bounds the nesting
    return json.loads(text, parse_constant=_finite, parse_float=_finite)


def _json_blocks(output: str) -> Iterator[str]:
    """Closed fenced blocks that are marked as JSON, or are unmarked and open like an object or a list."""
    fence, language, lines = "", "", list[str]()
    for line in output.split("\n"):
        match = _FENCE.fullmatch(line.strip())
        if not fence:
            if match:
                fence, language, lines = match[1], match[2].strip().lower().partition(" ")[0], []
        elif match and match[1].startswith(fence) and not match[2]:
            fence, text = "", "\n".join(lines)
            if language == "json" or (not language and text.lstrip().startswith(("{", "["))):
                yield text
        else:
            lines.append(line)


def answer_in(printed: Output) -> Any:
    output = whole_output(printed).removeprefix("\ufeff")
    try:
        return _strict_json(output)
    except ValueError as error:
        blocks = list(_json_blocks(output))
        if not blocks:
            raise NoAnswer(f"not JSON ({error}), and no fenced JSON block; output was {brief(output)}") from None
    if len(blocks) > 1:
        raise NoAnswer(f"the output has {len(blocks)} fenced JSON blocks, so none is the answer")
    try:
        return _strict_json(blocks[0])
    except ValueError as error:
        raise NoAnswer(f"the fenced block is not JSON ({error}): {brief(blocks[0])}") from None


def first_faults(faults: Iterator[str], otherwise: str) -> Finding:
    shown = list(islice(faults, SHOWN_FAULTS + 1))
    more = "; and more" if len(shown) > SHOWN_FAULTS else ""
    return Finding(not shown, "; ".join(shown[:SHOWN_FAULTS]) + more or otherwise)


@assertion(
    "outcome.output_schema",
    {**either(MAPPING, NAME), "format": "answer-schema"},
    Sample(
        {"type": "object", "required": ["verdict"]},
        {"output": Output('{"verdict": "ok"}')},
        {"output": Output("All is well.")},
    ),
    loosening.KEPT,
    lambda schema, pin: pin(schema) if isinstance(schema, str) else schema,
)
def output_schema(schema: Schema, output: Output) -> Finding:
    """The whole output, or its one fenced JSON block, fits this JSON Schema (inline, or a path). `format` is
    asserted, and `required` or `properties` at the top implies `type: object`."""
    try:
        answer = answer_in(output)
    except NoAnswer as reason:
        return Finding(False, str(reason))
    return first_faults(misfits(schema, answer), f"fits the schema: {brief(answer)}")
