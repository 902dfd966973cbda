"""What a lineage keeps of a case's fixture files: enough to name the one that makes its tape stale."""

import re
from collections.abc import Mapping

from agenttest.common.files import sha256_of_value
from agenttest.common.values import listing

MOST_NAMED = 200
_HASH_LENGTH = 6


def _short_hashes(identities: Mapping[str, str]) -> dict[str, str]:
    return {path: sha256_of_value([path, identity])[:_HASH_LENGTH] for path, identity in sorted(identities.items())}


def fixture_files(identities: Mapping[str, str]) -> dict[str, str] | str:
    """A short hash of each file. Many files are kept without their names, which would outweigh the tape."""
    hashes = _short_hashes(identities)
    if len(hashes) <= MOST_NAMED:
        return hashes
    return "".join(hashes.values())


def fixture_changes(kept: object, identities: Mapping[str, str]) -> str:
    """How today's files differ from what `fixture_files` gave. Empty where that is unknown."""
    now = _short_hashes(identities)
    if isinstance(kept, str):
        groups = _changes_without_names(kept, now)
    elif isinstance(kept, dict):
        groups = _changes_by_name(kept, now)
    else:
        return ""
    return "; ".join(f"{how}: {listing(paths)}" for how, paths in groups.items() if paths)


def _changes_by_name(then: Mapping[str, object], now: Mapping[str, str]) -> dict[str, list[str]]:
    return {
        "changed": [path for path in now if path in then and then[path] != now[path]],
        "missing": [path for path in then if path not in now],
        "new": [path for path in now if path not in then],
    }


def _changes_without_names(joined: str, now: Mapping[str, str]) -> dict[str, list[str]]:
    then = re.findall("." * _HASH_LENGTH, joined)
    known = set(then)
    groups = {"changed or new": [path for path in now if now[path] not in known]}
    if len(then) > len(now):
        groups["missing"] = [f"{len(then) - len(now)} of {len(then)} files"]
    return groups
