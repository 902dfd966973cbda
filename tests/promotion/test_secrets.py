"""Secrets in other spellings, and keys that only the project's .env knows."""

import base64
from urllib.parse import quote, quote_plus

import pytest

from agenttest.common.env_file import keys_in
from agenttest.common.redaction import MASK, Redactor

SECRET = "Zq7/made+up (k3y)~!*=é"


@pytest.mark.parametrize(
    "spelled",
    [
        quote(SECRET),
        quote_plus(SECRET),
        quote(quote_plus(SECRET)),
        "Zq7%2fmade%2bup+%28k3y%29~%21%2a%3d%c3%a9",
        "Zq7%2Fmade%2Bup%20(k3y)~!*%3D%C3%A9",
        "Zq7%2Fmade%2Bup+%28k3y%29%7E%21*%3D%C3%A9",
        base64.b64encode(SECRET.encode()).decode(),
    ],
)
def test_a_spelling_is_redacted(spelled):
    assert Redactor([SECRET]).text(f"?key={spelled}&") == f"?key={MASK}&"
    assert Redactor(["another/secret"]).text(spelled) == spelled


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_basic_authentication_is_redacted(user):
    header = base64.b64encode(f"{user}:{SECRET}".encode()).decode()
    assert len(Redactor([SECRET]).text(header).replace(MASK, "")) <= 10


@pytest.mark.slow
def test_an_encoded_secret_stays_out_of_the_tape_and_replays_without_it(project, upstream):
    code = """
        from urllib.parse import quote, urlencode
        text = quote(os.environ["SHOP"]) + " " + urlencode({"key": os.environ["SHOP"]})
        chat(text)
        print(text)
    """
    project.suite(project.agent(code, secret_env=["SHOP"]), models=upstream.models)
    project.ok("run", env={"SHOP": SECRET})
    project.ok("promote", "--all")
    project.ok("run", "--profile", "replay", env={"SHOP": SECRET})
    assert [path for path in project.root.rglob("*") if path.is_file() and b"k3y" in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("name", "value", "keys"),
    [
        ("SHOP_API_KEY", "made-up-value", {"made-up-value"}),
        ("SHOP", "a1b2c3d4e5f6a7b8c9d0e1f2", {"a1b2c3d4e5f6a7b8c9d0e1f2"}),
        ("DATABASE_URL", "postgres://me:made-up-word@db/shop", {"made-up-word"}),
        ("DATABASE_URL", "postgres://postgres:postgres@db/shop", set()),
        ("DEBUG", "true", set()),
        ("LLM", "claude-sonnet-4-5-20250929", set()),
        ("MAX_TOKENS", "100000000", set()),
        ("API_KEY_HEADER", "Authorization", set()),
        ("OPENAI_API_KEY", "ollama", set()),
    ],
)
def test_what_counts_as_a_key(name, value, keys):
    assert set(keys_in(name, value)) == keys


@pytest.mark.slow
def test_promote_refuses_a_key_from_dotenv(project, upstream):
    key = "made/up+key-123"
    project.write(".env", f'DEBUG=true\nMODEL=gpt-4.1-mini\nexport SHOP_KEY="{key}" # ours\n')
    cases = [{"name": "leaks", "prompt": f"401 for ?k={quote(key)}"}, {"name": "fine", "prompt": "true gpt-4.1-mini"}]
    project.suite(project.agent("chat()"), *cases, models=upstream.models)
    project.ok("run")
    result = project.cli("promote", "--all")
    assert result.code == 1 and "SHOP_KEY from .env" in result.text and "key-123" not in result.text
    assert [path.name for path in project.root.glob("testsuite/tapes/*/*.jsonl")] == ["fine__mock.tape.jsonl"]
