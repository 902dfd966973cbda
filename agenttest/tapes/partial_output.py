"""Commands that yield before they end, as Codex's do. How much they had printed by then is a matter of timing."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from agenttest.common.values import dicts_in, json_or_none
from agenttest.wire.turn import Link

Piece = tuple[dict[str, Any], str]
_AS_TEXT = re.compile(r"(?P<head>Chunk ID: (?:[^\n]*\n){2,4}?Output:\n)(?P<output>.*)", re.DOTALL)
_AS_JSON = re.compile(r'(?P<head>\{"chunk_id":[^{}]*?,"output":)(?P<output>"[^"\\]*(?:\\.[^"\\]*)*")\}')
_RUNNING = re.compile(r'(?:Process running with session ID |"session_id":)(\S+?)[\n,]')
_POLLED = re.compile(r"""session_id\\*["']?: ?(\d+)""")


def _split(text: str) -> tuple[str, str] | None:
    """What the agent says about a command, and what the command printed."""
    if found := _AS_TEXT.fullmatch(text):
        return found["head"], found["output"]
    found = _AS_JSON.fullmatch(text)
    return (found["head"], output) if found and (output := json_or_none(found["output"])) is not None else None


def _joined(head: str, output: str) -> str:
    return head + (json.dumps(output, ensure_ascii=False) + "}" if head.startswith("{") else output)


def _texts(result: Link) -> Iterator[Piece]:
    assert result.content_key
    content = result.holder.get(result.content_key)
    if isinstance(content, str):
        yield result.holder, result.content_key
    yield from ((part, "text") for part in dicts_in(content) if isinstance(part.get("text"), str))


def pieces_by_command(links: Sequence[Link]) -> list[list[Piece]]:
    """For each command that yielded, where its results stand. Call it before the session ids are masked."""
    calls = {str(link.holder.get(link.id_key)): link.holder for link in links if link.content_key is None}
    sessions: dict[str, list[Piece]] = {}
    for result in (link for link in links if link.content_key):
        texts = [(holder, key, parts[0]) for holder, key in _texts(result) if (parts := _split(holder[key]))]
        polled = _POLLED.findall(json.dumps(calls.get(str(result.holder.get(result.id_key))))) if texts else []
        for index, (holder, key, head) in enumerate(texts):
            if running := _RUNNING.search(head):
                sessions.setdefault(running[1], []).append((holder, key))
            elif len(polled) == len(texts) and polled[index] in sessions:
                sessions[polled[index]].append((holder, key))
    return list(sessions.values())


def accumulate(pieces: Sequence[Piece]) -> None:
    """Each result gets all of the output so far, so that the last one is the same wherever the cuts fell."""
    so_far = ""
    for holder, key in pieces:
        if parts := _split(holder[key]):
            so_far += parts[1]
            holder[key] = _joined(parts[0], so_far)


def cut_to_the_shorter(old: str, new: str) -> tuple[str, str]:
    """If both are of a command that still runs, as much of each as both had printed."""
    first, second = _split(old), _split(new)
    if not (first and second and _RUNNING.search(first[0]) and _RUNNING.search(second[0])):
        return old, new
    olds, news = first[1].split("\n"), second[1].split("\n")
    last = min(len(olds), len(news)) - 1
    behind, ahead = sorted((olds, news), key=lambda lines: (len(lines), len(lines[-1])))
    end = last if ahead[last].startswith(behind[last]) else last + 1  # a cut may fall inside a line
    return _joined(first[0], "\n".join(olds[:end])), _joined(second[0], "\n".join(news[:end]))
