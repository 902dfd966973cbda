"""Masking costs no replay, and hides no change."""

import json
import time
from email.utils import formatdate

import pytest
from support.keys import jwt_with, places_of
from support.upstream import Reply, Upstream, completion

pytestmark = pytest.mark.slow
SESSION, CSRF, SUBJECT = "s3Kq9ZxV2tRb4NcW8yHs", "c7Lm2Qa9XeB4uT6wD1vG", "gAAAAAb8Yn3Pz5Rk7Jd2Fh4Mx"
SIGNATURE, UNUSED, CANARY = "h4Tn8Wq2Zc6Yb1Vx5Rm9Kd3Fg7Js0Lp2Aa4Ee6Uu8Io", "never-sent-on-42", "k2Vd8Qx4Zn6Tb1Rw5Ym9"
FIXTURE, WEAK = "sk_test_" + "4eC39HqLyjWDarjtT1zdp7dX", "sunshine"
AGENT = """
import base64, hashlib, http.cookiejar, pathlib, secrets, urllib.request
jar = http.cookiejar.CookieJar()
opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(jar))
CHANGED = os.environ.get("CHANGED", "")
def call(path, body=None, method=None):
    reply = opener.open(urllib.request.Request(BASE + path, body and json.dumps(body).encode(), method=method))
    return reply.headers, json.load(reply)
def encoded(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

def login():
    headers, granted = call("/login", {"user": "ada"})
    token = granted["access_token"]
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    cookies = {cookie.name: cookie.value for cookie in jar}
    (end,) = {claims["exp"], int(granted["expires_on"]), *(cookie.expires for cookie in jar)}
    print(end, sorted(cookies), file=sys.stderr)
    assert claims["csrf"] == cookies["csrftoken"]
    call("/orders", {"csrf": cookies["csrftoken"], "as": headers["x-subject-token"] + CHANGED, "who": claims["sub"]})
    call("/socket", {"token": "v1-" + headers["x-subject-token"]})
    print(chat(json.dumps(granted))["content"])

def plain_first():
    word = "sunshinE" if CHANGED else "sunshine"
    call("/check", {"candidate": word})
    call("/users", {"password": word})

def objects():
    call("/objects?key=" + ("invoices-march-zeta" if CHANGED else "invoices-march-acme"), method="DELETE")

def random_key():
    key = "Zq81XbT4mW7cR2vN9dK5" if CHANGED else "Hp37YcS6nV1bQ8wM4fL2"
    call("/objects?key=" + key, method="DELETE")

def new_each_run():
    password = secrets.token_hex(16)
    signed = f"{encoded({'alg': 'RS256'})}.{encoded({'iss': 'me' + CHANGED, 'jti': password})}.{password[::-1]}"
    assert call("/echo", {"note": password})[1]["note"] == password
    call("/users", {"password": password, "client_assertion": signed})

def coding():
    file = pathlib.Path("settings.py")
    loop(read=lambda: file.read_text(), edit=lambda old, new: file.write_text(file.read_text().replace(old, new)))
    assert file.read_text().endswith('dX"  # checked'), file.read_text()

def made_up_by_the_model():
    chat(chat()["content"] + " and the file has password = " + repr("testpass" + "12"))

def canary():
    found = call("/vault")[1]["secret"]
    print(found if CHANGED else "kept")

globals()[PROMPT]()
"""
LIFE = 3600
NAMES = ("login", "plain_first", "objects", "random_key", "new_each_run", "coding", "made_up_by_the_model", "canary")


def shop_reply(request):
    if request.path == "/vault":
        return Reply({"secret": CANARY})
    if request.path != "/login":
        return Reply(request.body or {})
    end = int(time.time()) + LIFE
    body = {"access_token": jwt_with(SIGNATURE, sub="ada", csrf=CSRF, exp=end), "expires_on": str(end), "token": UNUSED}
    expires = f"Path=/; Expires={formatdate(end, usegmt=True)}"
    cookies = {"Set-Cookie": f"sid={SESSION}; {expires}", "set-cookie": f"csrftoken={CSRF}; {expires}"}
    return Reply(body, headers={**cookies, "X-Subject-Token": SUBJECT})


def model_reply(request):
    messages = request.json["messages"]
    if messages[0]["content"] == "made_up_by_the_model":
        return completion("password = 'testpass12'")
    if messages[0]["content"] != "coding" or len(messages) > 3:
        return completion(messages[-1]["content"])
    if len(messages) == 1:
        return completion(calls=[("read", {})])
    return completion(calls=[("edit", {"old": f'"{FIXTURE}"', "new": f'"{FIXTURE}"  # checked'})])


def test_logins_and_fixtures_replay_with_later_expiries_and_a_changed_key_misses(project, upstream):
    shop = Upstream()
    shop.answer(shop_reply)
    upstream.answer(model_reply)
    cases = {name: {"name": name, "prompt": name} for name in NAMES}
    cases["coding"]["setup"] = {"files": [{"path": "settings.py", "content": f'STRIPE = "{FIXTURE}"'}]}
    cases["canary"]["expect"] = {"outcome": {"must_succeed": True, "output_not_contains": [CANARY]}}
    agent = project.agent(f"BASE = {shop.url!r}\n{AGENT}", pass_env=["CHANGED"])
    project.suite(agent, *cases.values(), models=upstream.models)
    recorded_end = int(project.ok("run").artifact("stderr.txt", "login").split()[0])
    shop.stop()
    project.ok("promote", "--all")

    changed = project.cli("run", env={"CHANGED": "x"})
    unchanged = {"coding": "passed", "made_up_by_the_model": "passed"}
    assert changed.outcomes == {**dict.fromkeys(NAMES, "tape"), **unchanged, "canary": "assertion"}
    assert "the agent sent another than the recorded one" in changed.cases["random_key"]["error"]
    began = time.time()
    end, cookies = project.ok("run").artifact("stderr.txt", "login").split(" ", 1)
    assert int(end) > recorded_end and int(end) >= began + LIFE - 2 and cookies == "['csrftoken', 'sid']\n"

    keys = [
        SESSION,
        CSRF,
        SUBJECT,
        SIGNATURE,
        UNUSED,
        CANARY,
        FIXTURE,
        WEAK,
        "testpass12",
        "Hp37YcS6nV1b",
        "Zq81XbT4mW7c",
    ]
    assert places_of(keys, project) == []
    (tape,) = project.root.glob("testsuite/tapes/*/objects*.jsonl")
    assert json.loads(tape.read_text().splitlines()[1])["request"]["path"] == "/objects?key=invoices-march-acme"


def test_a_drafted_case_holds_no_key(project, upstream):
    shop = Upstream()
    code = f"import urllib.request; urllib.request.urlopen('{shop.url}/hooks/{FIXTURE}', b'hi'); chat()"
    suite = project.suite(project.agent(code), models=upstream.models, services={"shop": {"url": shop.url}})
    refused = project.cli("draft", f"Use the key {FIXTURE}")
    assert refused.code == 2 and "secret_env" in refused.text
    project.ok("draft", "Call the hook")
    shop.stop()
    assert "POST /hooks/*" in suite.read_text() and FIXTURE not in suite.read_text()
    assert places_of([FIXTURE], project) == []
