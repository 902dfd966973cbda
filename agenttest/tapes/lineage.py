"""Where a promoted tape came from."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from agenttest.common.files import decode_text, sha256_of_value
from agenttest.common.shapes import FLAG, POSITIVE, TEXT, Schema, described, list_of, map_of, nullable
from agenttest.common.values import listing, parse_json
from agenttest.errors import TapeError
from agenttest.tapes.format import NewerTape, mishap

VERSION = 1
FRESH = "fresh"
STALE = "stale-awaiting-rerecord"
Lineage = dict[str, Any]
_MOST_NAMED, _HASH_LENGTH = 200, 6

_TEXT_FIELDS = {
    "suite_name": "The suite's name.",
    "suite_path": "The suite's file. Paths are relative to the project.",
    "case_name": "The case's name.",
    "model": "The model that the suite named.",
    "provider": "The suite's provider label, else the protocol that was spoken.",
    "destination_tape": "The tape's file.",
    "source_run": "The id of the run that recorded it.",
    "created_at": "When its oldest exchange was recorded: UTC, ISO 8601.",
    "status": f"`{FRESH}`, or `{STALE}`, which keeps the tape from being replayed.",
    "stale_reason": "Why it was marked stale.",
    "tape_sha256": "Of the tape's text as UTF-8 with LF line ends.",
    "case_sha256": "Of the case's prompt, context and fixture files.",
    "source_digest": "Of the agent's sources when it was recorded.",
    "agenttest_version": "The version that promoted it.",
}
SCHEMA: Schema = {
    "type": "object",
    "required": ["suite_name", "provider", "promoted_artifacts", "destination_tape", "status", "created_at"],
    "properties": {
        "schema_version": {"const": VERSION},
        **{name: described(TEXT, description) for name, description in _TEXT_FIELDS.items()},
        "promoted_artifacts": list_of(TEXT),
        "case_parts": described(map_of(TEXT), "The parts of `case_sha256`, to say which one changed."),
        "fixture_files": described(
            {"type": ["object", "string"]},
            f"A short hash of each fixture file, to say which one changed. Of over {_MOST_NAMED}, the hashes joined.",
        ),
        "agent": described(nullable(TEXT), "The agent given with --use-agent."),
        "model_from_flag": described(FLAG, "The model was given with --model, and the suite does not name it."),
        "behaviour": described({"type": "object"}, "The route, calls, requests, files, cost and answers, in brief."),
        "commit": described(nullable(TEXT), "HEAD when it was recorded."),
        "dirty": described(nullable(FLAG), "Whether the tree had uncommitted changes then."),
        "passes": POSITIVE,
        "trials": POSITIVE,
        "pass_rate": {"type": "number"},
        "pending": described({"type": "object"}, "The next lineage, while a promotion is replacing the tape."),
    },
}


def parse_lineage(data: bytes) -> Lineage:
    try:
        lineage = parse_json(decode_text(data))
    except ValueError as error:
        raise TapeError(f"its lineage is not JSON: {mishap(data) or error}") from None
    return checked(lineage)


def checked(lineage: Any) -> Lineage:
    if not isinstance(lineage, dict):
        raise TapeError("its lineage is not a JSON object")
    if not isinstance(lineage.get("schema_version", VERSION), int | float):
        raise TapeError("in its lineage, schema_version is not a number")
    if lineage.get("schema_version", VERSION) != VERSION:
        raise NewerTape(f"its lineage has format version {lineage['schema_version']}, not {VERSION}. Upgrade agenttest")
    if missing := [name for name in SCHEMA["required"] if name not in lineage]:
        raise TapeError(f"its lineage lacks {', '.join(missing)}")
    if wrong := [name for name in _TEXT_FIELDS if not isinstance(lineage.get(name, ""), str)]:
        raise TapeError(f"in its lineage, {wrong[0]} is not text")
    if not isinstance(lineage.get("agent") or "", str):
        raise TapeError("in its lineage, agent is not text")
    try:
        created_at(lineage)
    except ValueError:
        raise TapeError("in its lineage, created_at is not an ISO 8601 time") from None
    return lineage | {"status": lineage["status"].strip()}  # people mark a tape stale by hand


def created_at(lineage: Lineage) -> datetime:
    moment = datetime.fromisoformat(lineage["created_at"])
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _short_hash(path: str, identity: str) -> str:
    return sha256_of_value([path, identity])[:_HASH_LENGTH]


def fixture_files(identities: Mapping[str, str]) -> dict[str, str] | str:
    """Enough to name a file that changes. Many files are kept without their names, which would outweigh the tape."""
    hashes = {path: _short_hash(path, identity) for path, identity in sorted(identities.items())}
    return hashes if len(hashes) <= _MOST_NAMED else "".join(hashes.values())


def fixture_changes(kept: object, identities: Mapping[str, str]) -> str:
    """How today's files differ from what `fixture_files` gave. Empty where that is unknown."""
    now = {path: _short_hash(path, identity) for path, identity in sorted(identities.items())}
    if isinstance(kept, str):
        then = re.findall("." * _HASH_LENGTH, kept)
        known, lost = set(then), len(then) - len(now)
        groups = {
            "changed or new": [path for path in now if now[path] not in known],
            "missing": [f"{lost} of {len(then)} files"] if lost > 0 else [],
        }
    elif isinstance(kept, dict):
        groups = {
            "changed": [path for path in now if kept.get(path, now[path]) != now[path]],
            "missing": [path for path in kept if path not in now],
            "new": [path for path in now if path not in kept],
        }
    else:
        return ""
    return "; ".join(f"{how}: {listing(paths)}" for how, paths in groups.items() if paths)
