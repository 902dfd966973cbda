"""Each kind of noise, both ways: what is let pass, and the real change beside it that must miss."""

import json
from unittest import mock

import pytest
from support.noise import NOW, THEN, kinds, replay

from agenttest.tapes import host

LISTING = "total {}\ndrwxr-xr-x {} {} {} Jan  1  2020 .\n{} 1 {} {} {} a.py"
CLOCK = [
    # A text, the recorded value, this run's value, and values that must miss.
    ("now: {}", "2031-03-14T09:26:54Z", "2031-04-22T17:05:12Z", "2031-04-22T16:05:12Z", "2031-04-21T17:05:12Z"),
    ("{}", "2031-03-14 09:26:54.123456", "2031-04-22 17:05:12.9", "2031-04-22 17:06:12.9", "2031/04/22 17:05:12"),
    ("{}", "2031-03-14T10:26:54+01:00", "2031-04-22T19:05:12+02:00", "2031-04-22T19:05:12+01:00"),
    ("in Tokyo it is {}.", "18:26", "02:05", "02:15", "17:05:11"),
    ("It is {}.", "9:26 AM", "5:05 PM", "5:05 AM"),
    ("{}", "Fri Mar 14 09:26:54 UTC 2031", "Tue Apr 22 17:05:12 UTC 2031", "Mon Apr 22 17:05:12 UTC 2031"),
    (
        "Date:   {}",
        "Fri Mar 14 09:26:54 2031 +0000",
        "Tue Apr 22 17:05:12 2031 +0000",
        "Tue Apr 22 17:15:12 2031 +0000",
    ),
    ("{}", "Fri, 14 Mar 2031 09:26:54 GMT", "Tue, 22 Apr 2031 17:05:12 GMT", "Tue, 22 Apr 2031 17:45:12 GMT"),
    (
        "{}",
        "Friday, March 14, 2031 at 9:26 AM",
        "Tuesday, April 22, 2031 at 5:05 PM",
        "Tuesday, April 22, 2031 at 5:25 PM",
    ),
    ("[{}] GET /", "14/Mar/2031:09:26:54 +0000", "22/Apr/2031:17:05:12 +0000", "22/Apr/2031:17:09:12 +0000"),
    ("at {}", int(THEN + 1), int(NOW + 1), int(NOW - 60), int(NOW + 3600)),
    ("at {}", int(THEN * 1000), int(NOW * 1000 + 7), int(NOW * 1000 - 9000)),
    ("at {}", THEN + 0.25, NOW + 0.5, NOW + 99.5),
    ("log-{}.txt", "20310314-092654", "20310422-170512", "20310422-171512"),
    ("Today is {}.", "Friday", "Tuesday", "Monday", "Saturday"),
    ("due {}", "2031-04-13", "2031-05-22", "2031-05-23", "2031-04-14"),
    ("due {}", "Sunday, April 13, 2031", "Thursday, May 22, 2031", "Friday, May 23, 2031", "22 May 2031"),
    ("due {}", "13/04/2031", "22/05/2031", "23/05/2031"),
    ("It is {}.", "March 2031", "April 2031", "May 2031", "April 2032"),
    ("It is {}.", "March", "April", "May"),
    ("for {}", "2031-03", "2031-04", "2031-05", "2032-04"),
    ("datetime.datetime(2031, {})", "3, 14, 9, 26, 54, 120", "4, 22, 17, 5, 12, 98765", "4, 22, 17, 6, 12, 120"),
]
IN_RESULTS = {
    "elapsed": [
        (
            "0.03user 0.00system {}%CPU (0avgtext+0avgdata 9024maxresident)k",
            *("0:00.14elapsed 26", "0:00.03elapsed 96", "killed 96"),
        ),
        ("0inputs+0outputs (0major+{}minor)pagefaults 0swaps", "912", "1040", "no"),
        ("{}", "1 passed in 0.07s", "1 passed in 1.31s", "1 failed in 0.07s", "2 passed in 1.31s"),
        ("{}", "=== 3 passed in 9.99s ===", "== 3 passed in 10.01s ===", "=== 2 passed in 9.99s ==="),
        ("1 passed in {}", "59.20s", "61.03s (0:01:01)", "ages"),
        ("✔ {}", "adds (38.595256ms)", "adds (1.2ms)", "subtracts (38.595256ms)"),
        ("✔ retries {}", "twice (3.5ms)", "twice (4ms)", "once (4ms)"),
        ("  duration_ms: {}", "3.283859", "12.5", "null"),
        ("Ran {}", "3 tests in 0.001s", "3 tests in 0.012s", "2 tests in 0.001s"),
        ("real {}", "0.01", "12.50", "none"),
        ("added {}", "3 packages in 1s", "3 packages in 934ms", "4 packages in 1s"),
        ("   Duration  {}", "312ms (transform 20ms, setup 0ms)", "41ms (transform 5ms, setup 1ms)", "312ms"),
        ("real\t{}", "0m0.003s", "0m1.250s", "none"),
        ("{}", "ok  \tshop\t0.003s", "ok  \tshop\t0.010s", "FAIL\tshop\t0.003s"),
        ('{{"took": {}}}', '5, "hits": 3', '12, "hits": 3', '5, "hits": 4'),
        ("elapsed={}", "0", "0.01", "1"),
        ("elapsed: {}", "3ms", "41ms", "3s"),
        ('{{"elapsed_ms": {}}}', "0", "1", "null"),
    ],
    "address": [
        ("<{}>", "Box object at 0x7fa36e20e9d0", "Box object at 0x7f11aa30b5c0", "Bag object at 0x7fa36e20e9d0"),
        ("<Mock {}>", "id='140234567890123'", "id='139876543210987'", "name='x'"),
    ],
    "temp_name": [
        ("/tmp/{}", "tmp.W93C1X3qmn", "tmp.a81KdP0zzQ", "out.a81KdP0zzQ"),
        ("/tmp/{}", "tmp.xAWjiZSOKF", "tmp.KytstAxHog", "tmp.KytstAxHog.bak"),
        ("/tmp/{}", "tmp.xAWjiZSOKF", "tmp.GA48AovzXD", "var.GA48AovzXD"),
        ("/tmp/{}", "tmpa_b3x9kq/a.txt", "tmpzzk4m1qp/a.txt", "tmpzzk4m1qp/b.txt"),
        ("/tmp/{}", "pytest-of-ann/pytest-0", "pytest-of-runner/pytest-0", "pytest-of-ann/other"),
    ],
    "listing": [
        (
            "{}",
            LISTING.format(40, 2, "root root", 4096, "-rw-r--r--", "root root", "  12", "Jan  1  2020"),
            LISTING.format(20, 1, "ann  staff", 60, "-rw-r--r--.", "ann  staff", "12", "Jan  1  2020"),
            LISTING.format(20, 1, "ann  staff", 60, "-rw-r--r--", "ann  staff", "13", "Jan  1  2020"),
            LISTING.format(40, 2, "root root", 4096, "-rwxr--r--", "root root", "  12", "Jan  1  2020"),
            LISTING.format(40, 2, "root root", 4096, "-rw-r--r--", "root root", "  12", "Jan  2  2020"),
        )
    ],
    "path_order": [
        (
            "{}",
            "a.py:1:x\na.py:2:y\nsrc/b.py:1:z",
            "src/b.py:1:z\na.py:1:x\na.py:2:y",
            "a.py:2:y\na.py:1:x\nsrc/b.py:1:z",
            "src/b.py:1:z\na.py:1:x",
        ),
        ("{}", "run:1:x\nmake:1:y\na.py:1:z", "a.py:1:z\nmake:1:y\nrun:1:x", "a.py:1:z\nmake:1:x\nrun:1:y"),
        ("{}", ".\n./a\n./b", ".\n./b\n./a", ".\n./b\n./c"),
        ("Output: {}\nExit: 0", "a.py:x\nb.py:y", "b.py:y\na.py:x", "b.py:x\na.py:y"),
        ('{{"output": "{}"}}', r"a.py:1:x\nb.py:1:y\n", r"b.py:1:y\na.py:1:x\n", r"b.py:1:y\n"),
        ("{}", "a.py\nb.py\nand then\nc.py", "b.py\na.py\nand then\nc.py", "c.py\nb.py\nand then\na.py"),
    ],
}
REAL_CHANGES = [
    ("total: 20.50", "total: 2050.00"),
    ("total 40", "total 20"),
    ("ok balance 20.50", "ok balance 2050.00"),
    ("user 20.50", "user 2050.00"),
    ("debounce (250ms)", "debounce (500ms)"),
    ("must respond in 0.2s", "must respond in 0.9s"),
    ("transition: opacity ease-in 0.3s;", "transition: opacity ease-in 0.9s;"),
    ("flash at 0x08000000", "flash at 0x08004000"),
    ("src/ccparser.o", "src/cclexers.o"),
    ("born 2020-01-01", "born 2020-02-09"),
    *(
        (f"{first}\n{second}", f"{second}\n{first}")
        for first, second in [
            ("a.py: 9", "b.py: 3"),
            ("ann@shop.example", "bob@shop.example"),
            ("example.com", "example.org"),
            ("2020-01-01T10:15:00 paid", "2020-01-02T09:15:00 sent"),
            ("25/Dec/2020:10:15:00 paid", "26/Dec/2020:09:15:00 sent"),
            ("A100:20:paid", "B200:10:due"),
            ("Mon:10:30", "Tue:11:30"),
            ("ORD-12-A paid", "INV-13-B sent"),
        ]
    ),
    ("elapsed: 30s", "elapsed: 60s"),
    ("elapsed: 1.5 years", "elapsed: 2.5 years"),
    ('{"elapsed": 3}', '{"elapsed": 45}'),
    ("took: 2 pills", "took: 3 pills"),
    ("timeout = 30s", "timeout = 60s"),
    ("timeout = 1.5s", "timeout = 2.5s"),
    ("retry in 500ms", "retry in 900ms"),
    ("the offer ends in 30s", "the offer ends in 60s"),
    ("duration_ms: 300", "duration_ms: 600"),
    ('{"duration": 20.5}', '{"duration": 31.5}'),
    ("id 3f2b8c1e-7d4a-4e6b-9a1c-5f0e2d8b7c64", "id 9c1d2e3f-4a5b-4c6d-8e7f-0a1b2c3d4e5f"),
    ("paid to 0x52908400098527886E0F7030069857D2E4169EE7", "paid to 0x8617E340B3D01FA5F11F306F4090FD50E238070D"),
    ("created 2020-01-01T09:26:54Z", "created 2020-01-01T17:05:12Z"),
    ("created 2020-01-01 09:26", "created 2020-01-01 17:05"),
    ("opens at 09:00", "opens at 10:00"),
    ("tmp_results", "tmp_outputs"),
    ("tmp.settings", "tmp.userData"),
    ("1. Ann\n2. Bob", "1. Bob\n2. Ann"),
    ("Ann\nBob", "Bob\nAnn"),
    ("a.md: 0.9\nb.md: 0.5", "b.md: 0.5\na.md: 0.9"),
    ("https://a.test/x\nhttps://b.test/y", "https://b.test/y\nhttps://a.test/x"),
    ("one\ntwo in 0.1s\nthree", "one\ntwo in 0.2s"),
]


@pytest.mark.parametrize("tool", ["Bash", None])
@pytest.mark.parametrize("row", CLOCK, ids=lambda row: str(row[1]))
def test_a_time_is_noise_only_as_its_own_runs_now(row, tool):
    recorded, noisy, *changed = map(row[0].format, row[1:])
    assert kinds(recorded, noisy, tool) == {"clock"}
    assert [text for text in changed if replay(recorded, text, tool)] == []
    assert replay(recorded, noisy, tool, now=NOW + 41 * 86400 + 1234) is None


@pytest.mark.parametrize(("kind", "row"), [(kind, row) for kind, rows in IN_RESULTS.items() for row in rows])
def test_a_kind_is_noise_in_a_tool_result_and_nowhere_else(kind, row):
    recorded, noisy, *changed = map(row[0].format, row[1:])
    assert kinds(recorded, noisy) == {kind}
    assert [text for text in changed if replay(recorded, text)] == []
    assert replay(recorded, noisy, tool=None) is None


@pytest.mark.parametrize("now", [NOW, THEN + 6])
@pytest.mark.parametrize(("recorded", "sent"), REAL_CHANGES)
def test_a_real_change_misses(recorded, sent, now):
    assert replay(recorded, sent, now=now) is None


@pytest.mark.parametrize("tool", ["Bash", None])
def test_the_date_of_the_replay_never_becomes_that_of_the_recording(tool):
    text, then, now = "today {}, due {}".format, "2031-03-14", "2031-04-22"
    assert replay(text(then, now), text(now, now), tool) and replay(text(then, then), text(now, then), tool)
    assert replay(text(then, now), text(now, then), tool) is None
    assert replay("due April 22, 2031", "due March 14, 2031", tool) is None


def test_in_a_file_only_a_known_tools_timing_is_noise():
    tool = "Read"
    assert replay("loads in 0.3s", "loads in 3.1s", tool) is None
    assert replay("elapsed=0.3", "elapsed=3.1", tool) is None
    assert kinds("1 passed in 0.3s", "1 passed in 3.1s", tool) == {"elapsed"}


def test_the_distribution_of_either_run_is_masked_and_no_other():
    def machine(name, version):
        release = {"NAME": name, "VERSION_ID": version, "PRETTY_NAME": f"{name} {version} LTS"}
        with mock.patch("platform.freedesktop_os_release", return_value=release):
            return host._distribution.__wrapped__()

    mask = host.HostMask([], [*machine("Ubuntu", "24.04"), *machine("Debian GNU/Linux", "13")]).mask_machine
    assert mask("You run on Ubuntu 24.04 LTS.") == mask("You run on Debian GNU/Linux 13 LTS.")
    assert mask("You run on Ubuntu 24.04.") != mask("You run on Ubuntu 22.04.")


def test_kinds_combine_in_one_result():
    recorded = LISTING.format(40, 2, "root root", 4096, "-rw-r--r--", "root root", 12, "Mar 14 09:26") + "\nok in 0.1s"
    sent = LISTING.format(8, 2, "ann ann", 80, "-rw-r--r--", "ann ann", 12, "Apr 22 17:05") + "\nok in 0.2s"
    assert kinds(json.dumps({"output": recorded}), json.dumps({"output": sent})) == {"listing", "clock", "elapsed"}


GENERATED = [
    (
        "3f2b8c1e-7d4a-4e6b-9a1c-5f0e2d8b7c64",
        "9c1d2e3f-4a5b-4c6d-8e7f-0a1b2c3d4e5f",
        "00a1b2c3-4a5b-4c6d-8e7f-0a1b2c3d4e5f",
    ),
    ("4e1a9c7", "b03f2d8", "1234567"),
    ("ticket_8f3a2c91", "ticket_77b0e4d2", "ticket_abcdef12"),
    ("48213", "51877", "9120"),
    ("0.8372615", "0.11873345", "0.5123"),
    ("x7Kq9_Lm2Pz", "Qw3-Zt8Yv1b", "a9B8c7D6e5F"),
    ("xkqzvbnm", "pwtrgzcd", "balerimo"),
    ("2031-03-14T10:26:54Z", "2031-04-22T18:05:12Z", "2031-04-22T18:05:14Z"),
]


@pytest.mark.parametrize(("recorded", "proof", "later"), GENERATED)
def test_a_generated_token_is_learnt_for_its_place_alone(recorded, proof, later):
    text = "made {} for order 7731902".format
    assert replay(text(recorded), text(proof)) is None
    learnt = replay(text(recorded), text(proof), learns=True).learnt
    assert kinds(text(recorded), text(later), learnt=learnt) == {"learnt"}
    for changed in (text(later).replace("7731902", "7731903"), text("failure"), text("unavailable"), text("")):
        assert replay(text(recorded), changed, learnt=learnt) is None


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        ("1 passed", "1 failed"),
        ("count 17", "count 4021"),
        ("total 20.50", "total 2050.00"),
        ("NotFound", "TimedOut"),
        ("decade", "facade"),
        ("python311", "python312"),
        ("report_v1_final", "report_v2_draft"),
        ("strengths", "stretches"),
        ("ticket_8f3a2c91", "refund_77b0e4d2"),
        ("one\ntwo", "one"),
        ("one", "one\n4e1a9c7"),
        ("4e1a9c7 then b03f2d8", "b03f2d8 then 4e1a9c7"),
        ("4e1a9c7 is 4e1a9c7", "b03f2d8 is 77aa01c"),
        ("4e1a9c7 not 5d5d5d1", "b03f2d8 not b03f2d8"),
    ],
)
def test_what_is_never_learnt(recorded, sent):
    assert replay(recorded, sent, learns=True) is None


def test_a_learnt_order_holds_for_that_text_and_those_lines():
    learnt = replay("ann\nbob\ncy", "cy\nann\nbob", learns=True).learnt
    assert kinds("ann\nbob\ncy", "bob\ncy\nann", learnt=learnt) == {"learnt"}
    assert replay("ann\nbob\ncy", "bob\ncy\ndee", learnt=learnt) is None
    assert replay("ann\nbob\ncy", "bob\nbob\nann", learnt=learnt) is None
    assert replay("x\ny", "y\nx", learnt=learnt) is None
