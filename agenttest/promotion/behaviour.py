"""What a case did, in brief. Lineage keeps it, so that recording again can show what changed."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from agenttest.common.values import as_dict, as_list, brief, map_text, shorten
from agenttest.report.model import Receipt, count_of, message_names
from agenttest.report.requests import request_in_full
from agenttest.tapes.substitution import Substitution

_CASE_FOLDER = re.compile(r"(?:/[\w.+@-]+)*/agenttest-[0-9a-f]{12}")
MOST_ITEMS, REQUEST_LENGTH = 50, 300
_ARGUMENT_LENGTH = 200


def call_in_words(name: str, args: Any) -> str:
    """As in Python, whose single quotes need no escapes in a lineage. Each argument is cut by itself."""
    if not isinstance(args, dict):
        return f"{name}({shorten(repr(args), _ARGUMENT_LENGTH)})"
    return f"{name}({', '.join(f'{key}={shorten(repr(args[key]), _ARGUMENT_LENGTH)}' for key in sorted(args))})"


def behaviour_of(receipt: Receipt, root: Path) -> dict[str, Any]:
    """Holds no path of this machine, so that it can be committed and compared."""
    places = {str(root): "<project>", os.path.expanduser("~").rstrip("/"): "~"}

    def portable(text: str) -> str:
        return Substitution(places, places).text(_CASE_FOLDER.sub("<case>", text))

    sent = [
        shorten(portable(request_in_full(request)), REQUEST_LENGTH)
        for request in receipt.get("requests", [])[:MOST_ITEMS]
    ]
    turns = receipt.get("turns", [])
    messages = {
        name: {
            **({"simulated user": shorten(portable(turn["prompt"]), 1000)} if turn.get("simulated") else {}),
            "tools": turn.get("tools", []),
            "answer": shorten(portable(turn["output"]).strip(), 1000),
        }
        for name, turn in zip(message_names(turns), turns, strict=True)
    }
    calls = [call_in_words(c["name"], map_text(c["args"], portable)) for c in receipt["tool_calls"][:MOST_ITEMS]]
    more = {key: count_of(receipt, key) - MOST_ITEMS for key in ("tool_calls", "changed_files")}
    others = [own for own in (receipt.get("judge"), receipt.get("user")) if own]
    costs, tokens = [own["cost_usd"] for own in others], [own["tokens"] for own in others]
    return {
        "route": receipt["route"],
        "tools": [call["name"] for call in receipt["tool_calls"]][:MOST_ITEMS],
        "calls": calls,
        "files": [portable(path) for path in receipt["changed_files"][:MOST_ITEMS]],
        **{f"further_{key}": count for key, count in more.items() if count > 0},
        **({"requests": sent} if "requests" in receipt else {}),
        "tokens": receipt["tokens"]["total"] if receipt["tokens"] else None,
        "cost_usd": receipt["cost_usd"],
        **({"other_cost_usd": None if None in costs else sum(filter(None, costs))} if others else {}),
        **({"other_tokens": sum(used["total"] for used in tokens if used)} if others and all(tokens) else {}),
        "answer": shorten(portable(receipt["output"]).strip(), 1000),
        **({"turns": messages} if messages else {}),
    }


def behaviour_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    no_further: dict[str, Any] = {name: 0 for name in before if name.startswith("further_")}
    for name, new in (no_further | dict(after)).items():
        old = before.get(name)
        if name == "requests":  # their order is the tools' own affair
            was, now = Counter(map(str, as_list(old))), Counter(new)
            yield from (f"requests: -{request}" for request in (was - now).elements())
            yield from (f"requests: +{request}" for request in (now - was).elements())
        elif name == "turns":
            yield from _turn_changes(as_dict(old), new)
        elif name == "files" and len(str([old, new])) > _ARGUMENT_LENGTH:  # whole lists would be cut short
            were, are = (dict.fromkeys(map(str, as_list(paths))) for paths in (old, new))
            yield from (f"files: -{brief(path)}" for path in were if path not in are)
            yield from (f"files: +{brief(path)}" for path in are if path not in were)
        elif old != new and not (name == "answer" and "turns" in after):  # there it is the last turn's
            # Two long answers may part ways late.
            common = len(os.path.commonprefix([old, new])) if isinstance(old, str) and isinstance(new, str) else 0
            if common > 100:
                old, new = (f"...{str(text)[common - 40 :]}" for text in (old, new))
            elif isinstance(old, list) and isinstance(new, list):
                same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))
                old, new = (["...", *items[same - 1 :]] if same > 3 else items for items in (old, new))
            yield f"{name}: {brief(old)} -> {brief(new)}"


def _turn_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    # A turn's only message has no number, and is still the first when there come to be more.
    old, new = ({name.removesuffix(", message 1"): as_dict(m) for name, m in side.items()} for side in (before, after))
    for name in new | old:
        if name in old and name in new:
            yield from (f"{name}: {change}" for change in behaviour_changes(old[name], new[name]))
        else:
            yield f"{name}: {'+' if name in new else '-'}{brief((new | old)[name])}"
