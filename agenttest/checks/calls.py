"""Names that have moved. This file goes when its last caller has."""

from agenttest.checks.call_bans import forbidden_calls as forbidden_calls
from agenttest.checks.call_bans import idle_bans as idle_bans
from agenttest.checks.call_patterns import CallPattern as CallPattern
from agenttest.checks.call_patterns import Entries as Entries
from agenttest.checks.call_patterns import called as called
from agenttest.checks.call_patterns import describe as describe
from agenttest.checks.call_patterns import in_order as in_order
from agenttest.checks.call_patterns import patterns_of as patterns_of
from agenttest.checks.call_patterns import require_certainty as require_certainty
from agenttest.checks.call_patterns import unwrapped as unwrapped
from agenttest.checks.call_patterns import visible_calls as visible_calls
