"""Matching a JSON value that was sent, such as a call's arguments, against what a suite wrote.

Declare the key as VALUES. A demand asks `matches`. A ban that found no match also asks `doubt`. For paths and
placeholders to be understood, what the suite wrote must have passed through `placeholders.in_case`.
"""

import json
import math
import operator
import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from agenttest.checks.pairing import unpaired
from agenttest.checks.regexes import regex_found
from agenttest.common import globs
from agenttest.common.placeholders import readings, values_of
from agenttest.common.shapes import MAPPING, Schema
from agenttest.common.values import Ambiguous, brief

VALUES: Schema = {**MAPPING, "format": "value-tests"}
_COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
TESTS = (*_COMPARISONS, "$regex", "$in", "$not")
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_AS_A_TEST = re.compile(rf"\s*([<>]=?|[!=]=|\$?[gl]te?:?){_NUMBER.pattern}")
_QUERY_OPERATORS = {*TESTS, "$eq", "$ne", "$nin", "$options", "$exists", "$all", "$size", "$type", "$mod", "$elemMatch"}
_PATH_KEY = re.compile(
    r"(path|file|file_?name|dir|directory|folder|cwd|(^|_)(target|source|src|dest|destination|dst))s?$", re.IGNORECASE
)


class _Doubt(Struct, frozen=True):
    """Neither a match nor proof that there is none."""

    reason: str


_Answer = bool | _Doubt


def matches(expected: Any, actual: Any) -> bool:
    """Mappings are subsets or tests, lists pair up in order, and strings are wildcards or paths."""
    return _compare(expected, actual, "") is True


def doubt(expected: Any, actual: Any) -> str | None:
    """Why the lack of a match proves nothing, with the remedy."""
    answer = _compare(expected, actual, "")
    return answer.reason if isinstance(answer, _Doubt) else None


def contains(expected: Any, actual: Any) -> bool:
    """Whether scalars are equal, and lists and mappings are contained. There are no tests and no wildcards."""
    if isinstance(expected, dict):
        if not isinstance(actual, dict):
            return False
        return all(key in actual and contains(value, actual[key]) for key, value in expected.items())
    if isinstance(expected, list):
        if not isinstance(actual, list):
            return False
        if not expected:  # an empty list is contained in every list, so it means "empty"
            return not actual
        return not unpaired(expected, actual, contains)
    return _same_scalar(expected, actual)


def _same_scalar(expected: Any, actual: Any) -> bool:
    if isinstance(expected, Ambiguous) and not isinstance(actual, str):
        expected = expected.other
    if isinstance(expected, str):
        return actual in readings(expected)
    if type(expected) in (int, float) and isinstance(actual, str):
        return str(expected) == actual
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def names_a_path(key: str) -> bool:
    return _PATH_KEY.search(key) is not None


def check_tests(expected: Any) -> Iterable[str]:
    """Raises ValueError for a test that is malformed or holds for nothing. Yields the regexes, to be checked too."""
    if isinstance(expected, dict) and not _is_query(expected):
        _check_test(expected)
        if "$regex" in expected:
            yield expected["$regex"]
    for inner in expected.values() if isinstance(expected, dict) else expected if isinstance(expected, list) else ():
        yield from check_tests(inner)


def _is_query(mapping: dict[str, Any]) -> bool:
    """No test of ours, but a filter that a tool may take, as MongoDB's `{$gt: "2024-01-01"}` or `{$gt: 1, $ne: 3}`."""
    bounds = [mapping[key] for key in mapping.keys() & _COMPARISONS.keys()]
    return mapping.keys() <= _QUERY_OPERATORS and (
        bool(mapping.keys() - TESTS) or any(_number(each) is None and not isinstance(each, bool) for each in bounds)
    )


def _check_test(test: dict[str, Any]) -> None:
    if not any(key in TESTS or str(key).startswith(("$gt", "$lt", "$regex")) for key in test):
        return
    if others := [key for key in test if key not in TESTS]:
        raise ValueError(f"'{others[0]}' is not a test. Use only {', '.join(TESTS)}; for a key named $gt, write $$gt.")
    bounds = {}
    for key in test.keys() & _COMPARISONS.keys():
        if (bound := _number(test[key])) is None:
            raise ValueError(f"{key} needs a number, not {brief(test[key])}. For a key of that name, write ${key}.")
        bounds[key] = bound
    for low in bounds.keys() & {"$gt", "$gte"}:
        for high in bounds.keys() & {"$lt", "$lte"}:
            if bounds[low] > bounds[high] or (bounds[low] == bounds[high] and (low, high) != ("$gte", "$lte")):
                raise ValueError(f"no number fits {brief(test)}. All tests of a mapping must hold; $in gives a choice.")
    if not isinstance(test.get("$regex", ""), str):
        raise ValueError("$regex needs text. Put the regex in quotes.")
    if "$in" in test and not (isinstance(test["$in"], list) and test["$in"]):
        raise ValueError("$in needs a list of one value or more, such as [a, b].")
    if test.get("$not") in ("*", "**", {"$regex": ""}, {"$regex": ".*"}):
        raise ValueError(f"$not: {brief(test['$not'])} leaves out every value. Name the value to leave out.")


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value) else None
    return value if type(value) is int or (type(value) is float and not math.isnan(value)) else None


def _text(value: Any) -> str:
    if isinstance(value, list):  # a command line, given as argv
        return " ".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _all(answers: Iterable[_Answer]) -> _Answer:
    found = list(answers)
    return False not in found and next((answer for answer in found if answer is not True), True)


def _unlike(expected: Any, actual: Any, key: str, remedy: str = "") -> _Answer:
    remedy = remedy or f"Write a value of that kind, or a test: {', '.join(TESTS)}"
    reason = f"{brief(expected, 80)} cannot be compared with {brief(actual, 80)}, which was sent as '{key}'. {remedy}"
    return actual is not None and _Doubt(reason)


def _compare(expected: Any, actual: Any, key: str) -> _Answer:
    if isinstance(expected, dict):
        return _mapping(expected, actual, key)
    if isinstance(expected, list):
        if not isinstance(actual, list):
            return _unlike(expected, actual, key)
        if len(actual) == len(expected):
            return _all(_compare(want, item, key) for want, item in zip(expected, actual, strict=True))
        return _among(expected, expected, actual, key)
    if isinstance(expected, str) and _text_matches(expected, actual, key):
        return True
    if isinstance(actual, list):
        return _among(expected, [expected], actual, key)
    return _scalar(expected, actual, key)


def _among(expected: Any, wanted: list[Any], actual: list[Any], key: str) -> _Answer:
    held = bool(wanted) and all(any(_compare(want, item, key) is True for item in actual) for want in wanted)
    return held and _unlike(expected, actual, key, 'To match a part of a list, write text such as "*part*"')


def _mapping(expected: dict[str, Any], actual: Any, key: str) -> _Answer:
    # A query language may have such keys of its own.
    sent = actual.keys() if isinstance(actual, dict) else set()
    literal = expected.keys() <= sent or (sent and sent <= _QUERY_OPERATORS and "$not" not in expected)
    if expected.keys() & TESTS and not literal and not _is_query(expected):
        return _all(_test(name, operand, actual, key) for name, operand in expected.items())
    if not isinstance(actual, dict):
        remedy = f"The tests are {', '.join(TESTS)}, and the first four take a number"
        return _unlike(expected, actual, key, remedy if expected.keys() & TESTS else "")
    answers: list[_Answer] = []
    for written, want in expected.items():
        name = written[1:] if written not in actual and str(written).startswith("$$") else written
        if name in actual:
            answers.append(_compare(want, actual[name], str(name)))
        else:
            negated = isinstance(want, dict) and [*want] == ["$not"]
            answers.append(negated and _Doubt(f"'{name}' was not sent, so $not cannot tell. Name the banned values"))
    return _all(answers)


def _test(name: str, operand: Any, actual: Any, key: str) -> _Answer:
    if name == "$not":
        answer = _compare(operand, actual, key)
        return answer if isinstance(answer, _Doubt) else not answer
    if name == "$in":
        answers = [_compare(option, actual, key) for option in operand]
        doubts = [answer for answer in answers if isinstance(answer, _Doubt)]
        if True in answers or not doubts:
            return True in answers
        return (isinstance(actual, list | str) or False not in answers) and doubts[0]  # options may be of mixed kinds
    if name == "$regex":
        path = _path(actual, values_of(operand), key) if _PATH_KEY.search(key) else None
        return actual is not None and any(regex_found(operand, text) for text in {_text(actual), path or _text(actual)})
    number, bound = _number(actual), _number(operand)
    if number is None or bound is None:
        return _unlike({name: operand}, actual, key, "Test text with $regex")
    return bool(_COMPARISONS[name](number, bound))


def _scalar(expected: Any, actual: Any, key: str) -> _Answer:
    if isinstance(expected, str) and type(actual) in (int, float) and re.fullmatch(r"0\d+", expected):
        # As a code, 007 is not 7.
        return int(expected) == actual and _unlike(expected, actual, key, "For a number, drop the leading zeros")
    if _same_scalar(expected, actual):
        return True
    if isinstance(expected, str) and _AS_A_TEST.fullmatch(expected) and _number(actual) is not None:
        return _unlike(expected, actual, key)  # a query, a form and many a model send numbers as text
    if isinstance(expected, str) and (isinstance(actual, str) or "*" in expected):
        return False
    if isinstance(expected, Ambiguous):
        expected = expected.other
    if expected is None or isinstance(actual, dict):
        return expected is not None and _unlike(expected, actual, key)
    if isinstance(expected, bool) or isinstance(actual, bool):
        words = {_text(expected).lower(), _text(actual).lower()}
        return len(words) == 1 if words <= {"true", "false"} else _unlike(expected, actual, key)
    wanted, sent = _number(expected), _number(actual)
    if wanted is not None and wanted == sent:  # 20 and "20.00", but as versions 3.1 and "3.10" differ
        return not isinstance(actual, str) or _unlike(expected, actual, key, "Write it in quotes, as it is sent")
    return wanted is None and _unlike(expected, actual, key)


def _text_matches(expected: str, actual: Any, key: str) -> bool:
    values = values_of(expected)
    path = _path(actual, values, key)
    # `src/../prod.env` is not in `src/*`.
    climbs = path is not None and _PATH_KEY.search(key) and ".." in actual.split("/") and ".." not in expected
    literal = isinstance(actual, str | list) or "*" in expected or isinstance(actual, int | float)
    return any(
        (literal and not climbs and globs.text_matches(_text(actual), pattern))
        or (path is not None and _path_matches(pattern, path, values, key))
        for pattern in readings(expected)
    )


def _path(value: Any, values: Mapping[str, str], key: str) -> str | None:
    """One spelling of a value that may be a path: relative in the workspace, absolute outside it."""
    if not isinstance(value, str) or not value or "workspace" not in values:
        return None
    value = value.removeprefix("file://")
    if "://" in value or "\n" in value or (" " in value and not (_PATH_KEY.search(key) or value[0] in "/.")):
        return None
    if value.startswith("~/") and "home" in values:
        value = values["home"] + value[1:]
    workspace = values["workspace"]
    whole = "/" + posixpath.normpath(posixpath.join(workspace, value)).lstrip("/")
    return "." if whole == workspace else whole.removeprefix(f"{workspace}/")


def _path_matches(written: str, path: str, values: Mapping[str, str], key: str) -> bool:
    pattern = _path(written, values, "path")
    if pattern is None or re.search(r"\*.*\.\.", written):
        return False
    if not written.startswith("*") and pattern.startswith("/") != path.startswith("/"):
        return False
    forms = [pattern, f"{pattern}/*"] if written.endswith("/") and pattern.strip("./*") else [pattern]
    forms += [form.replace("/**/", "/").removeprefix("**/").removesuffix("/**") for form in forms]
    forms += [pattern[2:]] if pattern.startswith("*/") and pattern.strip("*/") else []
    if any(globs.text_matches(path, form) for form in forms):
        return True
    # Elsewhere, ? and [ are ordinary text.
    return bool(_PATH_KEY.search(key) and re.search(r"[*?\[]", pattern)) and globs.matcher([pattern])(path)
