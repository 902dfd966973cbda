"""Names that have moved. This file goes when its last caller has."""

from agenttest.checks.value_matching import contains as contains
from agenttest.checks.value_matching import doubt as doubt
from agenttest.checks.value_matching import matches as matches
from agenttest.checks.value_syntax import TESTS as TESTS
from agenttest.checks.value_syntax import VALUES as VALUES
from agenttest.checks.value_syntax import check_tests as check_tests
