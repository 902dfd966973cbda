"""Commands that yield before they end, as Codex's do. How much they had printed by then is a matter of timing."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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


def pieces_of(link: Link) -> list[Piece]:
    """Where a result holds a command's output."""
    return [(holder, key) for holder, key in _texts(link) if _split(holder[key])] if link.content_key else []


class Yield(NamedTuple):
    """What a call or a result says of commands that yield. Read it before the session ids are masked."""

    id: str
    polled: list[str] | None
    """For a call, the sessions that it asks about."""
    running: list[str | None]
    """For each piece of a result, its session if the command still runs."""

    @classmethod
    def of(cls, link: Link) -> "Yield":
        heads = [parts[0] for holder, key in pieces_of(link) if (parts := _split(holder[key]))]
        polled = None if link.content_key else _POLLED.findall(json.dumps(link.holder))
        running = [found[1] if found else None for found in map(_RUNNING.search, heads)]
        return cls(str(link.holder.get(link.id_key)), polled, running)


def pieces_by_command(items: Sequence[Sequence[Yield]]) -> list[list[tuple[int, int]]]:
    """For each command that yielded, where its results stand: the item's index, and the piece's in that item."""
    polls = {each.id: each.polled for item in items for each in item if each.polled is not None}
    sessions: dict[str, list[tuple[int, int]]] = {}
    for position, item in enumerate(items):
        piece = 0
        for call_id, _, running in item:
            for index, session in enumerate(running):
                if session:
                    sessions.setdefault(session, []).append((position, piece))
                elif len(polled := polls.get(call_id, ())) == len(running) and polled[index] in sessions:
                    sessions[polled[index]].append((position, piece))
                piece += 1
    return list(sessions.values())


def printed(text: str) -> str:
    return parts[1] if (parts := _split(text)) else ""


def with_earlier(text: str, earlier: str) -> str:
    """Each result gets all of the output so far, so that the last one is the same wherever the cuts fell."""
    return _joined(parts[0], earlier + parts[1]) if (parts := _split(text)) else text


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
