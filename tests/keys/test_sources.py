"""Keys that are known by their source: secret_env, pass_env and the project's .env."""

import base64
import re
from urllib.parse import quote, quote_plus

import pytest
from support.keys import places_of
from support.upstream import Upstream

from agenttest.secrets.redactor import MASK, Redactor
from agenttest.secrets.variables import keys_in, stand_in_for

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
def test_promote_refuses_a_recording_with_a_key_that_has_since_been_put_in_dotenv(project, upstream):
    key = "made/up+key-123"
    cases = [{"name": "leaks", "prompt": f"401 for ?k={quote(key)}"}, {"name": "fine", "prompt": "true gpt-4.1-mini"}]
    project.suite(project.agent("chat()"), *cases, models=upstream.models)
    project.ok("run")
    project.write(".env", f'DEBUG=true\nMODEL=gpt-4.1-mini\nexport SHOP_KEY="{key}" # ours\n')
    result = project.cli("promote", "--all")
    assert result.code == 1 and "SHOP_KEY from .env" in result.text and "key-123" not in result.text
    assert [path.name for path in project.root.glob("testsuite/tapes/*/*.jsonl")] == ["fine__mock.tape.jsonl"]


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ("https://hooks.test/services/T01/SECRET", r"https://hooks\.test/services/T01/(?!SECRET)[A-Z]{6}"),
        ("https://hooks.test/in?code=Made4Up7Code", r"https://hooks\.test/in\?code=(?!Made)\w{12}"),
        ("postgres://me:tiny@db.internal:5432/shop", r"postgres://me:(?!tiny)[a-z]{4}@masked\.invalid:5432/shop"),
        ('{"type": "service", "pin": "Made4Up7"}', r'\{"type": "service", "pin": "(?!Made)\w{8}"\}'),
        ("1234", r"(?!1234)\d{4}"),
    ],
)
def test_a_variables_stand_in_is_usable_and_has_nothing_of_its_secret(value, shape):
    assert re.fullmatch(shape, stand_in_for("SHOP", value, True, "hooks.test".__eq__, {}))


FROM_VARIABLES = """
    import pathlib, urllib.request
    dotenv = pathlib.Path(__file__).with_name(".env")
    for line in dotenv.read_text().split() if dotenv.exists() else ():
        os.environ.setdefault(*line.split("=", 1))
    said = [os.environ[name] for name in ("GITHUB_TOKEN", "SHOP_KEY", "DATABASE_URL", "HOOK", "APP_SECRET", "REGION")]
    print(urllib.request.urlopen(os.environ["HOOK"], b"text=hi").read(), said)
    chat(" ".join(said) + " It is in development.")
"""


@pytest.mark.slow
def test_keys_from_variables_replay_where_they_are_unset_or_different(project, upstream):
    hook = Upstream()
    keys = ["plainly-made-up-one", "second-made-up-word", "third-made-up", "fourthMADEUPhook"]
    project.write(".env", f"APP_SECRET=development\nSHOP_KEY={keys[1]}\nDATABASE_URL=postgres://me:{keys[2]}@db/shop\n")
    agent = project.agent(FROM_VARIABLES, secret_env=["HOOK"], pass_env=["GITHUB_TOKEN", "REGION"])
    project.suite(agent, models=upstream.models)
    plain = {"REGION": "europe-west1"}
    project.ok("run", env={"GITHUB_TOKEN": keys[0], "HOOK": f"{hook.url}/services/T01/{keys[3]}", **plain})
    hook.stop()
    project.ok("promote", "--all", env=plain)
    (project.root / ".env").unlink()
    assert places_of([*keys, "development"], project) == []
    assert "europe-west1" in project.ok("run", env=plain).case["output"]
    project.write(".env", "SHOP_KEY=changeme\nDATABASE_URL=postgres://me:other-made-up@db/shop\n")
    project.ok("run", env={"GITHUB_TOKEN": "another-made-up-token", "HOOK": "dummy", **plain})
    assert project.cli("run", env={"REGION": "europe-west2"}).outcomes == {"case1": "tape"}


@pytest.mark.slow
def test_a_secret_among_an_mcp_servers_arguments_is_in_no_report(project):
    server = {"mcp": ["echo", "serve"]}
    agent = project.agent(
        "import subprocess; subprocess.run(['echo', 'serve', os.environ['SHOP']])", secret_env=["SHOP"]
    )
    project.suite(agent, {"model_script": [{"say": "hi", "when": "x"}]}, services={"tickets": server})
    result = project.cli("run", "--html", "page.html", "--junit", "junit.xml", env={"SHOP": "made-up-argument"})
    assert any('"serve", "[REDACTED]"' in line for line in result.case["limitations"])
    assert places_of(["made-up-argument"], project) == [] and (project.root / "page.html").exists()
