"""What the agent said."""

import re
from collections.abc import Sequence

from agenttest.checks import loosening
from agenttest.checks.regexes import regex_found
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common import limits
from agenttest.common.placeholders import is_in_any
from agenttest.common.shapes import NAME, SELECTIVE_REGEX, some
from agenttest.common.values import brief, json_or_none, replace, texts_in
from agenttest.evidence.observation import Output, Unobserved

_LIKE_A_REGEX = re.compile(r"\.[*+]|\\[dws][*+{]|\w-\w\][*+{]|\(\?i\)")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_HELLO = {"output": Output("hello world")}
_BYE = {"output": Output("bye")}


def _require_whole(output: Output) -> None:
    if output.cut:
        raise Unobserved(
            f"the output was cut at {limits.OUTPUT_BYTES // limits.MB} MB, so the rest could not be checked. "
            "Have the agent print less, or send its answer in a result event"
        )


def whole_output(output: Output) -> str:
    _require_whole(output)
    return output.text


def _answers(output: Output) -> list[str]:
    return [*output.earlier, output.text]


def _as_read(answer: str) -> list[str]:
    """The answer, also without colours and without JSON's escapes, neither of which hides a text from a reader."""
    plain = _COLOUR.sub("", answer)
    forms = [answer, plain]
    for part in {plain, *plain.split("\n")}:
        if "\\" in part and part.lstrip().startswith(("{", "[", '"')):
            forms += texts_in(json_or_none(part))
    return forms


def _finding(fault: str, culprits: list[str], output: Output) -> Finding:
    seen = f"output was {brief(output.text)}"
    if output.earlier:
        seen += f", after {brief([*output.earlier])}"
    if culprits:
        return Finding(False, f"{fault} {brief(culprits)}; {seen}")
    return Finding(True, seen)


@assertion("outcome.output_contains", some(NAME), Sample(["hello"], _HELLO, _BYE), loosening.DEMANDS)
def output_contains(texts: list[str], output: Output) -> Finding:
    """The output holds each of these texts, letter case included."""
    missing = [text for text in texts if not is_in_any(text, _answers(output))]
    if missing:
        _require_whole(output)
    return _finding("lacks", missing, output)


@assertion("outcome.output_not_contains", some(NAME), Sample(["hello"], _BYE, _HELLO), loosening.DEMANDS)
def output_not_contains(texts: list[str], output: Output) -> Finding:
    """The output holds none of these texts, even behind colour codes or JSON's escapes."""
    forms = []
    for answer in _answers(output):
        forms += _as_read(answer)
    present = [text for text in texts if is_in_any(text, forms)]
    if not present:
        _require_whole(output)
    warnings = [
        f"output_not_contains reads {brief(text)} as plain text. "
        "To ban a pattern, use output_regex: '(?s)\\A(?!.*PATTERN)'."
        for text in texts
        if _LIKE_A_REGEX.search(text)
    ]
    return replace(_finding("contains", present, output), warnings=warnings)


@assertion("outcome.output_regex", some(SELECTIVE_REGEX), Sample([r"^h\w+"], _HELLO, _BYE), loosening.DEMANDS)
def output_regex(patterns: list[str], output: Output) -> Finding:
    """Each of these Python regexes matches somewhere in the output."""
    _require_whole(output)  # an anchor or a lookahead can match on a cut and not on the whole
    unmatched = [pattern for pattern in patterns if not _is_found(pattern, _answers(output))]
    return _finding("no match for", unmatched, output)


def _is_found(pattern: str, answers: Sequence[str]) -> bool:
    if "(?!" in pattern:  # a negative lookahead bans a text, which no answer may then hold
        return regex_found(pattern, "\n".join(answers))
    return any(regex_found(pattern, answer) for answer in answers)
