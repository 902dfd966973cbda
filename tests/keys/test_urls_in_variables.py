"""A tape's header has a stand-in for each variable with a key. No key of a URL may stay in it."""

import pytest

from agenttest.secrets.variables import stand_in_for

KEY = "Zq8vN3kLp0Xw7RtY5mBd"
FOUND_BY_NAME = [
    f"jdbc:sqlserver://db.test:1433;user=ada;password={KEY}",
    f"postgres://ada:Hunter2abc9@db.test/shop?pwd={KEY}",
    f"https://files.test/a?api_key=Hunter2abc9&X-Amz-Signature={KEY}",
]
UNNAMED = f"postgres://ada:Hunter2abc9@db.test/shop?sslmode=require&option={KEY}"


@pytest.mark.parametrize("url", FOUND_BY_NAME)
@pytest.mark.parametrize("declared", [True, False])
def test_a_key_in_a_url_is_replaced(url, declared):
    stand_in = stand_in_for("SHOP_URL", url, declared, lambda host: True, {})
    assert KEY not in stand_in and len(stand_in) == len(url)


def test_a_declared_url_of_any_scheme_keeps_only_its_plain_parameters():
    stand_in = stand_in_for("SHOP_URL", UNNAMED, True, lambda host: True, {})
    assert KEY not in stand_in and "@db.test/shop?sslmode=require&option=" in stand_in


@pytest.mark.slow
def test_none_reaches_a_tape_and_the_case_replays_without_them(project, upstream):
    project.write(".env", "".join(f"URL_{number}='{url}'\n" for number, url in enumerate(FOUND_BY_NAME)))
    project.suite(project.agent("chat()", secret_env=["SHOP_URL"]), models=upstream.models)
    project.ok("run", env={"SHOP_URL": UNNAMED.replace(KEY, KEY[::-1])})
    project.ok("promote", "--all")
    (tape,) = project.root.glob("testsuite/tapes/*/*.jsonl")
    assert KEY not in tape.read_text() and KEY[::-1] not in tape.read_text()
    (project.root / ".env").unlink()
    project.ok("run", "--profile", "replay")
