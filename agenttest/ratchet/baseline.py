"""The baseline on disk: one file a suite, so that branches which add different suites merge cleanly."""

import re
from typing import Any

from msgspec.structs import asdict

from agenttest.common.files import decode_text, json_bytes, write_atomically
from agenttest.common.project import BASELINE, Project, file_name
from agenttest.common.values import parse_json
from agenttest.errors import UsageError
from agenttest.ratchet.model import VERSION, Entry, Inventory
from agenttest.ratchet.rules import rule_for

SUFFIX = ".baseline.json"
_MARKER = re.compile(rb"^(<{7}|={7}|>{7})", re.MULTILINE)


def malformed(file: str) -> UsageError:
    return UsageError(f"{file} is not a file of the ratchet's baseline. Restore it from git.")


def parse_versioned(file: str, data: bytes, newest: int, /, **required: type) -> dict[str, Any]:
    """The version and the required keys of a file that has them all."""
    if _MARKER.search(data):
        # Keeping one side and updating would forget what only the other side checked.
        raise UsageError(
            f"{file} holds merge conflict markers. Resolve the suites, restore this side with "
            f"`git checkout HEAD -- {file}`, then run `agenttest ratchet --update --base MERGE_HEAD`, which compares "
            "with both sides. In a rebase, use REBASE_HEAD; if the markers are committed, the merge's two parents."
        )
    try:
        value = parse_json(decode_text(data))
    except ValueError as error:
        raise UsageError(f"{file} is not JSON ({error}). Restore it from git.") from None
    if isinstance(value, dict) and value.get("schema_version", 1) not in range(1, newest + 1):
        raise UsageError(f"{file} has format version {value['schema_version']}, not {newest}. Upgrade agenttest.")
    if not isinstance(value, dict) or not all(isinstance(value.get(key), kind) for key, kind in required.items()):
        raise malformed(file)
    return {"schema_version": value.get("schema_version", 1), **{key: value[key] for key in required}}


def versioned_bytes(version: int, value: dict[str, Any]) -> bytes:
    return json_bytes({"schema_version": version, **value}, indent=2)


def entry_bytes(entry: Entry) -> bytes:
    return versioned_bytes(VERSION, {key: value for key, value in asdict(entry).items() if key != "preset"})


def parse_entry(file: str, data: bytes) -> Entry:
    entry = Entry(**parse_versioned(file, data, VERSION, suite=str, path=str, settings=dict, agent=dict, cases=dict))
    for facts in entry.parts().values():
        if not isinstance(facts, dict):
            raise malformed(file)
        if any(not isinstance(value, list) and rule_for(key).items for key, value in facts.items()):
            raise malformed(file)
    return entry


def read_baseline(project: Project) -> Inventory:
    inventory: Inventory = {}
    for path in sorted((project.root / BASELINE).glob(f"*{SUFFIX}")):
        entry = parse_entry(project.relative(path), path.read_bytes())
        if inventory.setdefault(entry.suite, entry) is not entry:
            raise UsageError(f"{project.relative(path)} is a second baseline of '{entry.suite}'. Remove the copy.")
    return inventory


def write_baseline(project: Project, inventory: Inventory) -> None:
    folder = project.root / BASELINE
    wanted = {folder / f"{file_name(name)}{SUFFIX}": entry for name, entry in inventory.items()}
    for path in set(folder.glob(f"*{SUFFIX}")) - wanted.keys():
        path.unlink()
    for path, entry in wanted.items():
        data = entry_bytes(entry)
        if not path.exists() or path.read_bytes().replace(b"\r\n", b"\n") != data:
            write_atomically(path, data)
