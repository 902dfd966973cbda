import json
import os
from pathlib import Path

import pytest
import sdk_agent
import vcr

CASES = json.loads(Path("cases.json").read_bytes())
MODE = os.environ["RECORD_MODE"]


@pytest.mark.parametrize("prompt", CASES)
def test_agent(prompt: str) -> None:
    with vcr.use_cassette(f"cassettes/{prompt}.yaml", record_mode=MODE, match_on=["method", "uri", "body"]) as cassette:
        output = sdk_agent.main(prompt)
    print(output)
    assert CASES[prompt] in output
    assert cassette.play_count == (2 if MODE == "none" else 0)
