"""Names that have moved. This file goes when its last caller has."""

from agenttest.checks.pairing import unpaired as unpaired
from agenttest.checks.value_matching import contains as contains
from agenttest.common.globs import text_matches


def wildcard(pattern: str, text: str) -> bool:
    return text_matches(text, pattern)
