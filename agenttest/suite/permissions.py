"""The permissions in a Relurpify agent manifest, the file that `spec.manifest` names."""

from pathlib import Path

from msgspec import Struct

from agenttest.common.files import sha256_of_value
from agenttest.common.shapes import NAME, list_of
from agenttest.common.values import as_dict
from agenttest.suite.validation import refuse_nul, validate
from agenttest.suite.yaml_reader import read_document


def _open(*required: str, **properties: object) -> dict[str, object]:
    """The schema of a mapping that may have further keys."""
    return {"type": "object", "required": list(required), "properties": properties}


_PERMISSIONS = _open(
    filesystem=list_of(_open("action", "path", action=NAME, path=NAME)),
    executables=list_of(_open("binary", binary=NAME)),
)
_MANIFEST = _open("spec", spec=_open(permissions=_PERMISSIONS, defaults=_open(permissions=_PERMISSIONS)))


class Permissions(Struct, frozen=True):
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    unknown: str | None = None
    """Why the manifest could not be read."""

    @property
    def sha256(self) -> str:
        """Reports hold this, so the text that is hashed must never change."""
        granted = f"Permissions(read={self.read!r}, write={self.write!r}, programs={self.programs!r})"
        return sha256_of_value(self.unknown or granted)


def load_permissions(path: Path) -> Permissions:
    document = read_document(path, _MANIFEST)
    refuse_nul(document)
    validate(document, _MANIFEST, document.data)
    document.raise_problems()
    spec = document.data["spec"]
    # A kind of permission that the manifest states replaces its default.
    granted = as_dict(spec.get("defaults", {}).get("permissions")) | spec.get("permissions", {})
    filesystem = granted.get("filesystem", ())
    return Permissions(
        read=tuple(entry["path"] for entry in filesystem if entry["action"] == "fs:read"),
        write=tuple(entry["path"] for entry in filesystem if entry["action"] == "fs:write"),
        programs=tuple(entry["binary"] for entry in granted.get("executables", ())),
    )
