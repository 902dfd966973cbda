"""Taking two texts apart into the lines that the rules compare."""

import json
import re

from agenttest.common.values import json_or_none
from agenttest.matching import listing, partial_output, patterns
from agenttest.matching.context import TextContext
from agenttest.matching.line_rules import lines_match
from agenttest.matching.order_rules import match_in_some_order
from agenttest.matching.tolerance import Noise

_JSON_STRING = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"')
_LINE_END = re.compile("|".join([r"\n", *patterns.WRAPPER_EDGES]), re.MULTILINE)
_EXAMPLE_LENGTH = 60


def denoised(old: str, new: str, context: TextContext) -> str:
    """The sent text with its noise put back as it was recorded. It equals `old` if only noise differed."""
    if not context.source.is_result:
        return _denoised_in_full(old, new, context)
    cut_old, cut_new = partial_output.cut_to_the_shorter(old, new)
    if cut_old == old and cut_new == new:
        return _denoised_in_full(old, new, context)
    if _denoised_in_full(cut_old, cut_new, context) != cut_old:
        return new
    context.found.append(Noise("partial_output", old[-_EXAMPLE_LENGTH:], new[-_EXAMPLE_LENGTH:]))
    return old


def _denoised_in_full(old: str, new: str, context: TextContext) -> str:
    new = _with_inner_texts_denoised(old, new, context)
    if old == new or _all_lines_match(_LINE_END.split(old), _LINE_END.split(new), context):
        return old
    return _with_matching_lines_as_recorded(old, new, context)


def _with_inner_texts_denoised(old: str, new: str, context: TextContext) -> str:
    """Some agents wrap a command's output in JSON, and its lines are then inside a string."""
    old_strings = _strings_of_several_lines(old)
    new_strings = _strings_of_several_lines(new)
    if len(old_strings) != len(new_strings):
        return new
    # From the end, so that no position moves before it is used.
    for old_string, new_string in zip(reversed(old_strings), reversed(new_strings), strict=True):
        spelled = _denoised_json_string(old_string[0], new_string[0], context)
        if spelled is not None:
            new = new[: new_string.start()] + spelled + new[new_string.end() :]
    return new


def _strings_of_several_lines(text: str) -> list[re.Match[str]]:
    return [match for match in _JSON_STRING.finditer(text) if "\\n" in match[0]]


def _denoised_json_string(old: str, new: str, context: TextContext) -> str | None:
    """None unless both are valid JSON strings, and their texts differ."""
    old_text = json_or_none(old)
    new_text = json_or_none(new)
    if old_text == new_text or not isinstance(old_text, str) or not isinstance(new_text, str):
        return None
    rest = denoised(old_text, new_text, context)
    if rest == old_text:
        return old
    return json.dumps(rest, ensure_ascii=False)


def _all_lines_match(olds: list[str], news: list[str], context: TextContext) -> bool:
    if len(olds) != len(news):
        return False
    checkpoint = context.checkpoint()
    reduced_olds = _without_listing_noise(olds, context)
    reduced_news = _without_listing_noise(news, context)
    for old, new, reduced_old, reduced_new in zip(olds, news, reduced_olds, reduced_news, strict=True):
        if listing.dropped_columns(old, reduced_old) != listing.dropped_columns(new, reduced_new):
            context.found.append(Noise("listing", old, new))
    if match_in_some_order(reduced_olds, reduced_news, context):
        return True
    context.roll_back(checkpoint)
    return False


def _without_listing_noise(lines: list[str], context: TextContext) -> list[str]:
    if context.source.is_result:
        return listing.without_noise(lines)
    return lines


def _with_matching_lines_as_recorded(old: str, new: str, context: TextContext) -> str:
    """For the diff of a miss: the sent text, in which only the lines with a real change differ."""
    olds = old.split("\n")
    news = new.split("\n")
    reduced_olds = _without_listing_noise(olds, context)
    reduced_news = _without_listing_noise(news, context)
    lines = news.copy()
    checkpoint = context.checkpoint()
    for index in _indexes_in_both(len(olds), len(news)):
        if lines_match(reduced_olds[index], reduced_news[index], context, context.learns):
            lines[index] = olds[index]
    context.roll_back(checkpoint)
    if lines == olds:
        return new  # the texts did not match as a whole, so something must show
    return "\n".join(lines)


def _indexes_in_both(old_count: int, new_count: int) -> list[int]:
    """Where lines came or went, those after them still line up when counted from the end."""
    shared = min(old_count, new_count)
    indexes = list(range(shared))
    if old_count != new_count:
        indexes += range(-1, -shared - 1, -1)
    return indexes
