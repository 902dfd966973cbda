"""Searching for the regex of an assertion."""

from agenttest.common import regexes
from agenttest.common.placeholders import regex_readings
from agenttest.evidence.observation import Unobserved


def regex_found(pattern: str, text: str) -> bool:
    """Whether the regex is found, as typed or with its placeholders expanded. A search that fails is unobserved."""
    try:
        return any(regexes.found_in_time(reading, text, as_written=pattern) for reading in regex_readings(pattern))
    except regexes.SearchFailed as failure:
        raise Unobserved(str(failure)) from None
