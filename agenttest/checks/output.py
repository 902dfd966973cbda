"""What the agent said."""

import re

from agenttest.checks import loosening
from agenttest.checks.regexes import regex_found
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common import limits
from agenttest.common.placeholders import readings
from agenttest.common.shapes import NAME, SELECTIVE_REGEX, some
from agenttest.common.values import brief, json_or_none, replace, texts_in
from agenttest.evidence.observation import (
    Output,
    Unobserved,
)

_LIKE_A_REGEX = re.compile(r"\.[*+]|\\[dws][*+{]|\w-\w\][*+{]|\(\?i\)")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_HELLO = {"output": Output("hello world")}
_BYE = {"output": Output("bye")}


def whole_output(output: Output) -> str:
    if output.cut:
        raise Unobserved(
            f"the output was cut at {limits.OUTPUT_BYTES // limits.MB} MB, so the rest could not be checked. "
            "Have the agent print less, or send its answer in a result event"
        )
    return output.text


def _holds(output: Output, text: str) -> bool:
    return any(reading in answer for reading in readings(text) for answer in (*output.earlier, output.text))


def _as_read(output: Output) -> list[Output]:
    """Also without colours and without JSON's escapes, neither of which hides a text from a reader."""
    plain = _COLOUR.sub("", output.text)
    lines = (line for line in {plain, *plain.split("\n")} if "\\" in line and line.lstrip()[0] in '{["')
    return [output, Output(plain), *(Output(text) for line in lines for text in texts_in(json_or_none(line)))]


def _finding(fault: str, culprits: list[str], output: Output) -> Finding:
    lead = f"{fault} {brief(culprits)}; " if culprits else ""
    earlier = f", after {brief([*output.earlier])}" if output.earlier else ""
    return Finding(not culprits, f"{lead}output was {brief(output.text)}{earlier}")


@assertion("outcome.output_contains", some(NAME), Sample(["hello"], _HELLO, _BYE), loosening.DEMANDS)
def output_contains(texts: list[str], output: Output) -> Finding:
    """The output holds each of these texts, letter case included."""
    missing = [text for text in texts if not _holds(output, text)]
    if missing:
        whole_output(output)
    return _finding("lacks", missing, output)


@assertion("outcome.output_not_contains", some(NAME), Sample(["hello"], _BYE, _HELLO), loosening.DEMANDS)
def output_not_contains(texts: list[str], output: Output) -> Finding:
    """The output holds none of these texts, even behind colour codes or JSON's escapes."""
    forms = [form for answer in (*output.earlier, output.text) for form in _as_read(Output(answer))]
    present = [text for text in texts if any(_holds(form, text) for form in forms)]
    if not present:
        whole_output(output)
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
    text = whole_output(output)  # an anchor or a lookahead can match on a cut and not on the whole
    answers = [*output.earlier, text]

    def found(pattern: str) -> bool:
        # A negative lookahead bans a text, which no answer may then hold.
        return any(regex_found(pattern, each) for each in (["\n".join(answers)] if "(?!" in pattern else answers))

    return _finding("no match for", [pattern for pattern in patterns if not found(pattern)], output)
