"""Keys inside encodings and around other keys stay off a tape, which replays a month later."""

import base64
import glob
import json
import random
import time

import pytest
from support.keys import jwt_with, made_up_key, places_of
from support.upstream import Reply, Upstream, completion

from agenttest.common.text_set import TextSet
from agenttest.secrets.stand_ins import with_edges_of

DICE = random.Random(4)
CLIENT, SIGNATURE, TAIL, OWN, CODE, WIDE, *IN_FILES = (made_up_key(DICE) for _ in range(9))
AGENT = """
import base64, http.cookiejar, time, urllib.request
jar = http.cookiejar.CookieJar()
opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(jar))
def call(path, **body):
    return json.load(opener.open(BASE + path, json.dumps(body).encode()))

def login():
    code = call("/authorize")["redirect"].split("code=")[1]
    granted = call("/token", client=os.environ["CLIENT"], grant=code)
    claims = json.loads(base64.urlsafe_b64decode(granted["id_token"].split(".")[1] + "=="))
    assert min(claims["exp"], granted["expires_at"], *(cookie.expires for cookie in jar)) > time.time() and jar
    call("/orders", token=granted["access_token"] + os.environ.get("CHANGED", ""))
    print(time.time())

def around_a_secret():
    own = OWN[::-1] if os.environ.get("CHANGED") else OWN
    call("/orders", token=os.environ["CLIENT"] + "." + own)

def files():
    for file in call("/files")["files"]:
        chat(json.dumps(file) + base64.b64decode(file["content"]).decode())

def cluster():
    chat(" ".join(base64.b64decode(value).decode() for value in call("/cluster")["data"].values()))

def utf16():
    chat(call("/wide")["token"])

globals()[PROMPT]()
"""


def shop_reply(request):
    if request.path == "/files":
        texts = [f"{'#' * (35 + offset)}\nAPI_KEY={key}\nDEBUG=1\n" for offset, key in enumerate(IN_FILES)]
        return Reply({"files": [{"content": base64.encodebytes(text.encode()).decode()} for text in texts]})
    if request.path == "/cluster":
        data = {"password": b"sunshine42", "shop": OWN.encode() + b"\n"}
        return Reply({"kind": "Secret", "data": {name: base64.b64encode(data[name]).decode() for name in data}})
    if request.path == "/wide":
        return Reply(json.dumps({"token": WIDE}).encode("utf-16"))
    if request.path == "/authorize":
        return Reply({"redirect": f"https://app.test/back?state=1&code={CODE}"})
    if request.path != "/token":
        return Reply({})
    end = int(time.time()) + 3600
    tokens = {"id_token": jwt_with(SIGNATURE, aud=CLIENT, exp=end), "access_token": f"{CLIENT}!{TAIL}"}
    cookie = time.strftime(f"sid={CODE[::-1]}; Expires=%a, %d %b %Y %H:%M:%S GMT", time.gmtime(end))
    return Reply({**tokens, "expires_at": end}, headers={"Set-Cookie": cookie})


def replies_on(project, case):
    (tape,) = project.root.glob(f"testsuite/tapes/*/{case}*.jsonl")
    lines = map(json.loads, tape.read_text().splitlines()[1:])
    return [line["reply"] for line in lines if "service" in line["request"]]


@pytest.mark.slow
def test_they_are_masked_a_change_misses_and_the_tape_replays_a_month_later(project, upstream):
    shop = Upstream()
    shop.answer(shop_reply)
    upstream.answer(lambda _: completion("ok"))
    code = f"BASE, OWN = {(shop.url, OWN)!r}\n{AGENT}"
    agent = project.agent(code, secret_env=["CLIENT"], pass_env=["CHANGED", "LD_PRELOAD", "FAKETIME"])
    names = ("login", "around_a_secret", "files", "cluster", "utf16")
    project.suite(agent, *({"name": name, "prompt": name} for name in names), models=upstream.models)
    project.ok("run", env={"CLIENT": CLIENT})
    shop.stop()
    project.ok("promote", "--all")

    changed = project.cli("run", env={"CHANGED": "x"})
    assert changed.outcomes == {**dict.fromkeys(names, "passed"), "login": "tape", "around_a_secret": "tape"}
    assert places_of([CLIENT, SIGNATURE, TAIL, OWN, CODE, WIDE, *IN_FILES, "sunshine42", "c3Vuc2hpbmU0"], project) == []
    files = replies_on(project, "files")[0]["body"][0]["files"]
    for file, key in zip(files, IN_FILES, strict=True):
        text = base64.b64decode(file["content"]).decode()
        assert key[4:-4] not in text and text.endswith("\nDEBUG=1\n")
    assert WIDE not in base64.b64decode(replies_on(project, "utf16")[0]["base64"]).decode("utf-16")

    libraries = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
    if not libraries:
        pytest.skip("the replay of a month later needs libfaketime")
    later = project.ok("run", env={"LD_PRELOAD": libraries[0], "FAKETIME": "+31d"})
    assert float(later.cases["login"]["output"]) > time.time() + 30 * 86400


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\\n", "\\r\\n"])
def test_only_a_line_break_inside_a_text_is_dropped(line_end):
    lines = ["A" * 57 + "key", "one" + "B" * 54 + "two", "C" * 60]
    assert TextSet(["keyone", "two"]).unwrapped(line_end.join(lines)) == lines[0] + line_end.join(lines[1:])


def test_a_stand_in_that_already_has_the_bits_at_its_keys_ends_stays():
    assert with_edges_of("sk_abc1", "sk_xyzq") == "sk_xyzq"
    assert with_edges_of("7abcd2", "Qwxyzk") == "0wxyz2"
