"""Seeded inputs: awkward values, and damaged copies of good files. AGENTTEST_PROPERTY_SCALE multiplies their number."""

import copy
import json
import os
import random

import yaml

SCALE = float(os.environ.get("AGENTTEST_PROPERTY_SCALE", "1"))
WORDS = [
    *("", " ", "a", "word ", "é", "日本語", "🙂", "\u2028", "\x85", "\n", "\r\n", "\t", '"', "\\", "\\n", "<&>", "/"),
    *("data: ", "[DONE]", "{}", "[", "$same", "$text", "$literal", "{{agenttest:", "{{agenttest:workspace}}"),
    "long " * 50,
]
ODD_TEXTS = [
    *WORDS,
    *(
        "\0",
        "a\0b",
        "\ud800",
        "\udc80",
        "\ufeff",
        ".",
        "..",
        "../a",
        "/",
        "~",
        "a/",
        "a/b",
        "x" * 5000,
        "*",
        "**",
        "***",
    ),
    *(
        "[z-a]",
        "[!]",
        "(",
        "\\1",
        "\\g<x>",
        "(?i)",
        "a{99999999999}",
        "(?a)(?u)a",
        "${",
        "${project}",
        "${prompt}",
        "$.",
    ),
    *("٣", "²", "1e999", "1_", "0o7", "-", "off", "http://[", "http://a:b", "#/a", "0001-01-01T00:00:00+23:59"),
]
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 200, 0.5, 2.0, 10**30, 10**400, 1e308, float("inf"), float("nan")),
    *([], {}, [[]], [{}], [None], [0], ["a"], {"a": None}, {"": ""}, {"$ref": "#"}, {"$text": "x"}, {"$literal": []}),
    *(
        {"$same": []},
        {"$same": [0]},
        {"$same": [0, "request"]},
        {"$same": [0, "request", "path"], "keep": 1, "then": ""},
    ),
]
ODD_BYTES = [
    *(
        b"\0",
        b"\xff",
        b"\xc3",
        b"\xef\xbb\xbf",
        b"\xff\xfe",
        b"\r",
        b"\n",
        b"\t",
        b"\xc2\x85",
        b"\xe2\x80\xa8",
        b'"',
        b"'",
    ),
    *(
        b"&a ",
        b"*a",
        b"<<: ",
        b"!x ",
        b"!!str ",
        b"? ",
        b"---\n",
        b"%YAML 9\n",
        b"\\ud800",
        b"\\U99999999",
        b"9" * 5000,
    ),
    *(b"[" * 2000, b"{", b"}", b",", b": ", b"data:", b"!%ff "),
]


def seeds(count):
    """One generator an example. pytest shows the seed of the one that failed, as the last line printed."""
    for seed in range(max(int(count * SCALE), 1)):
        print("seed", seed)
        yield random.Random(seed)


def text(rng, extra=()):
    return "".join(rng.choices([*WORDS, *extra * 4], k=rng.randrange(6)))


def value(rng, extra=(), depth=3):
    kind = rng.randrange(5 if depth else 3)
    if kind < 3:
        return text(rng, extra) if kind else rng.choice([None, True, False, 0, 1, 1.0, -2.5, 10**20])
    items = [value(rng, extra, depth - 1) for _ in range(rng.randrange(4))]
    return items if kind == 3 else {rng.choice([*WORDS, "text", "content"]): item for item in items}


def chunks(rng, data):
    """From single bytes, which split every character, to one piece."""
    longest, start = rng.choice([1, 3, 17, 200, len(data) + 1]), 0
    while start < len(data):
        end = start + rng.randint(1, longest)
        yield data[start:end]
        start = end


def _places(holder):
    for key, item in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(item, dict | list):
            yield from _places(item)


def mutated(rng, sample):
    """A copy in which a few values are replaced, dropped, wrapped, renamed or taken from elsewhere in it."""
    root = [copy.deepcopy(sample)]
    places = list(_places(root))
    weights = [1 if isinstance(holder[key], dict | list) else 5 for holder, key in places]
    for holder, key in rng.choices(places, weights, k=rng.choice([1, 1, 2, 4])):
        try:
            old, (other, other_key) = holder[key], rng.choice(places)
            match rng.randrange(8):
                case 0 if holder is not root:
                    del holder[key]
                case 1:
                    holder[key] = copy.deepcopy(other[other_key])
                case 2:
                    holder[key] = [old]
                case 3 if isinstance(holder, dict):
                    holder[rng.choice([str(other_key), rng.choice(ODD_TEXTS)])] = holder.pop(key)
                case 4 | 5 if isinstance(old, str):
                    holder[key] = rng.choice(["", old]) + rng.choice(ODD_TEXTS)
                case _:
                    holder[key] = copy.deepcopy(rng.choice(ODD_VALUES))
        except LookupError:  # an earlier change removed this place
            continue
    return root[0]


def scratched(rng, data):
    start = rng.randrange(len(data) + 1)
    return data[:start] + rng.choice([b"", *ODD_BYTES]) + data[start + rng.choice([0, 0, 1, 20, len(data)]) :]


def damaged_yaml(rng, sample):
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    if rng.random() < 0.2:
        return scratched(rng, yaml.dump(sample, Dumper=dumper).encode())
    changed = mutated(rng, sample)
    try:
        return yaml.dump(changed, Dumper=dumper).encode()
    except UnicodeEncodeError:  # a lone surrogate
        return json.dumps(changed).encode()


def damaged_lines(rng, data):
    """JSON, JSON Lines or server-sent events, with the JSON of one line mutated."""
    lines = data.split(b"\n")
    index = rng.choice([number for number, line in enumerate(lines) if b"{" in line] or [0])
    lead, brace, rest = lines[index].partition(b"{")
    try:
        lines[index] = lead + json.dumps(mutated(rng, json.loads(brace + rest))).encode()
    except (ValueError, RecursionError):
        return scratched(rng, data)
    return scratched(rng, data) if rng.random() < 0.15 else b"\n".join(lines)
