"""The ratchet's files: JSON that people read in a diff, with a format version."""

import re
from typing import TypeVar

import msgspec

from agenttest.common.files import decode_text, json_bytes
from agenttest.common.values import as_dict, parse_json
from agenttest.errors import UsageError

Stored = TypeVar("Stored", bound=msgspec.Struct)
_CONFLICT_MARKER = re.compile(rb"^(<{7}|={7}|>{7})", re.MULTILINE)


def encode(content: msgspec.Struct) -> bytes:
    return json_bytes(msgspec.to_builtins(content), indent=2)


def decode(file: str, data: bytes, kind: type[Stored], newest_version: int) -> Stored:
    """Raises UsageError with the remedy."""
    _refuse_merge_conflict(file, data)
    try:
        value = parse_json(decode_text(data))
    except ValueError as error:
        raise UsageError(f"{file} is not JSON ({error}). Restore it from git.") from None

    # The version comes first, since a later one may have any shape.
    version = as_dict(value).get("schema_version", 1)
    if version not in range(1, newest_version + 1):
        raise UsageError(f"{file} has format version {version}, not {newest_version}. Upgrade agenttest.")
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError):
        raise malformed(file) from None


def malformed(file: str) -> UsageError:
    return UsageError(f"{file} is not a file of the ratchet's baseline. Restore it from git.")


def _refuse_merge_conflict(file: str, data: bytes) -> None:
    if _CONFLICT_MARKER.search(data):
        # Keeping one side and updating would forget what only the other side checked.
        raise UsageError(
            f"{file} holds merge conflict markers. Resolve the suites, restore this side with "
            f"`git checkout HEAD -- {file}`, then run `agenttest ratchet --update --base MERGE_HEAD`, which compares "
            "with both sides. In a rebase, use REBASE_HEAD; if the markers are committed, the merge's two parents."
        )
