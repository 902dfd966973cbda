"""Moved to agenttest.transcript. This file goes once its callers have moved."""

from agenttest.transcript.diff import patched as patched
from agenttest.transcript.request_changes import changes_between as changes_between
