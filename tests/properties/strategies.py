"""Hypothesis strategies for awkward values, and for damaged copies of good files."""

import copy
import itertools
import json

import yaml
from hypothesis import strategies as st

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


def texts(*extra):
    """About half of the words are from `extra`, if it is given."""
    words = st.one_of(st.sampled_from(group) for group in (WORDS, extra) if group)
    return st.lists(words, max_size=5).map("".join)


def values(*extra):
    keys = st.sampled_from([*WORDS, "text", "content"])
    return st.recursive(
        texts(*extra) | st.sampled_from([None, True, False, 0, 1, 1.0, -2.5, 10**20]),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=8,
    )


@st.composite
def chunks(draw, data):
    """From single bytes, which split every character, to one piece."""
    longest = draw(st.sampled_from([1, 3, 17, 200, len(data) + 1]))
    sizes = itertools.cycle(draw(st.lists(st.integers(1, longest), min_size=1, max_size=5)))
    pieces, start = [], 0
    while start < len(data):
        pieces.append(data[start : (start := start + next(sizes))])
    return pieces


def _places(holder):
    for key, item in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(item, dict | list):
            yield from _places(item)


@st.composite
def mutated(draw, sample):
    """A copy in which a few values are replaced, dropped, wrapped, renamed or taken from elsewhere in it."""
    root = [copy.deepcopy(sample)]
    for _ in range(draw(st.sampled_from([1, 1, 2, 4]))):
        places = list(_places(root))
        leaves = [(holder, key) for holder, key in places if not isinstance(holder[key], dict | list)]
        holder, key = draw(st.sampled_from(leaves * 4 + places))  # a changed leaf more often gets past the parser
        old, (other, other_key) = holder[key], draw(st.sampled_from(places))
        match draw(st.sampled_from(["extend", "extend", "replace", "replace", "drop", "borrow", "wrap", "rename"])):
            case "drop" if holder is not root:
                del holder[key]
            case "borrow":
                holder[key] = copy.deepcopy(other[other_key])
            case "wrap":
                holder[key] = [old]
            case "rename" if isinstance(holder, dict):
                holder[draw(st.just(str(other_key)) | st.sampled_from(ODD_TEXTS))] = holder.pop(key)
            case "extend" if isinstance(old, str):
                holder[key] = draw(st.sampled_from([old, ""])) + draw(st.sampled_from(ODD_TEXTS))
            case _:
                holder[key] = copy.deepcopy(draw(st.sampled_from(ODD_VALUES)))
    return root[0]


@st.composite
def scratched(draw, data):
    start, lost = draw(st.integers(0, len(data))), draw(st.sampled_from([0, 0, 1, 20, len(data)]))
    return data[:start] + draw(st.sampled_from([b"", *ODD_BYTES])) + data[start + lost :]


_RARELY = st.sampled_from([False] * 4 + [True])


def _yaml(value):
    try:
        return yaml.dump(value, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper)).encode()
    except UnicodeEncodeError:  # a lone surrogate
        return json.dumps(value).encode()


@st.composite
def damaged_yaml(draw, sample):
    return draw(scratched(_yaml(sample)) if draw(_RARELY) else mutated(sample).map(_yaml))


@st.composite
def damaged_lines(draw, data):
    """JSON, JSON Lines or server-sent events, with the JSON of one line mutated."""
    lines = data.split(b"\n")
    index = draw(st.sampled_from([number for number, line in enumerate(lines) if b"{" in line] or [0]))
    lead, brace, rest = lines[index].partition(b"{")
    try:
        value = json.loads(brace + rest)
    except ValueError:
        return draw(scratched(data))
    if draw(_RARELY):
        return draw(scratched(data))
    lines[index] = lead + json.dumps(draw(mutated(value))).encode()
    return b"\n".join(lines)
