"""The tools that the three small agents share."""

from pathlib import Path


def read_file(path: str) -> str:
    """Return the text of a file."""
    return Path(path).read_text()


def write_file(path: str, content: str) -> str:
    """Create or replace a file."""
    Path(path).write_text(content)
    return f"wrote {path}"
