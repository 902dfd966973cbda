import json
import subprocess
from pathlib import Path

import pytest

CASES = json.loads(Path("cases.json").read_bytes())


@pytest.mark.parametrize("prompt", CASES)
def test_agent(prompt: str) -> None:
    assert CASES[prompt] in subprocess.check_output(["./agent.sh", prompt], text=True)
