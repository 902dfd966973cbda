"""Searching for a user's regex as Python's `re` would, but with a time limit."""

import json
import re
import subprocess
import sys

from agenttest.common import limits
from agenttest.common.placeholders import regex_readings
from agenttest.common.values import brief
from agenttest.evidence.observation import Unobserved

# To the `regex` package, `{e}` is a fuzzy match and `[:alpha:]` a class, and beyond ASCII its \w and \s differ.
_OTHER_SYNTAX = re.compile(r"\{(?!\d+(,\d*)?\})|\[:")
_OTHER_CLASSES = re.compile(r"[^\x00-\x1b\x20-\x7f]")
_SEARCH = "import json, re, sys; print(int(bool(re.search(*json.load(sys.stdin)))))"


def regex_found(pattern: str, text: str) -> bool:
    try:
        return any(_search(reading, text) for reading in regex_readings(pattern))
    except (TimeoutError, subprocess.TimeoutExpired):
        raise Unobserved(f"the regex {brief(pattern)} backtracks too long on this text. Simplify it") from None


def _search(pattern: str, text: str) -> bool:
    """`re` cannot be interrupted in a thread. So `regex` stands in where the two agree, and a process elsewhere."""
    if not _OTHER_SYNTAX.search(re.sub(r"\\.", "_", pattern)) and not _OTHER_CLASSES.search(pattern + text):
        import regex

        return regex.search(pattern, text, timeout=limits.REGEX_SECONDS, concurrent=True) is not None
    argv, question = [sys.executable, "-I", "-S", "-c", _SEARCH], json.dumps([pattern, text])
    done = subprocess.run(argv, input=question, capture_output=True, text=True, timeout=limits.REGEX_SECONDS)
    if done.returncode:
        raise Unobserved(f"the regex {brief(pattern)} could not be run: {done.stderr.strip()[-200:]}")
    return done.stdout.strip() == "1"
