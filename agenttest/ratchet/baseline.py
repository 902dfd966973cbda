"""The baseline on disk: one file a suite, so that branches which add different suites merge cleanly."""

from collections.abc import Mapping
from typing import Any

from agenttest.errors import UsageError
from agenttest.files import decode_text, json_bytes, write_atomically
from agenttest.project import BASELINE, Project, file_name
from agenttest.values import parse_json

VERSION = 1
_SUFFIX = ".baseline.json"
Entry = dict[str, Any]
Inventory = dict[str, Entry]
"""Suite name to what it checks."""


def parse_baseline(files: Mapping[str, bytes]) -> Inventory:
    inventory = {}
    for path, data in files.items():
        if path.endswith(_SUFFIX):
            entry = parse_versioned(path, data, suite=str, path=str)
            inventory[entry["suite"]] = entry
    return inventory


def parse_versioned(file: str, data: bytes, /, **required: type) -> dict[str, Any]:
    try:
        value = parse_json(decode_text(data))
    except ValueError as error:
        if b"<<<<<<<" in data or b">>>>>>>" in data:
            advice = "holds merge conflict markers. Keep either side, then run `agenttest ratchet --update`"
            raise UsageError(f"{file} {advice}.") from None
        raise UsageError(f"{file} is not JSON ({error}). Restore it from git.") from None
    if isinstance(value, dict) and value.get("schema_version", VERSION) != VERSION:
        raise UsageError(f"{file} has format version {value['schema_version']}, not {VERSION}. Upgrade agenttest.")
    if not isinstance(value, dict) or not all(isinstance(value.get(key), kind) for key, kind in required.items()):
        raise UsageError(f"{file} is not a file of the ratchet's baseline. Restore it from git.")
    value.pop("schema_version", None)
    return value


def files_on_disk(project: Project) -> dict[str, bytes]:
    return {project.relative(path): path.read_bytes() for path in sorted((project.root / BASELINE).rglob("*.json"))}


def write_baseline(project: Project, inventory: Inventory) -> None:
    folder = project.root / BASELINE
    wanted = {folder / f"{file_name(name)}{_SUFFIX}": entry for name, entry in inventory.items()}
    for path in set(folder.glob(f"*{_SUFFIX}")) - wanted.keys():
        path.unlink()
    for path, entry in wanted.items():
        write_atomically(path, json_bytes({"schema_version": VERSION, **entry}, indent=2))
