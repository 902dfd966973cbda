"""A `.env` file, and which of its values are keys."""

import re
from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from urllib.parse import unquote

from agenttest.common.redaction import SHORTEST_KEY
from agenttest.errors import UsageError

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(_|\d|$)|(^|_)(PASS|PWD|PAT|AUTH)$"
)
_PUBLIC_NAME = re.compile(
    r"(^|_)(PUBLIC|PUBLISHABLE|SORT|PARTITION|CACHE)_"
    r"|(^|_)(ID|NAME|FILE|PATH|DIR|HEADER|TYPE|MODEL|PREFIX|REGION|SHA|COMMIT|REVISION|VERSION|TOKENS|ENV)$"
)
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20,}|^(sk|xox.|gh.|gsk|hf|xai|tvly)[-_][\w-]{16,}$")
_FILE_PATH = re.compile(r"[.~]?/[\w./-]*\.\w+")
_URL = re.compile(r"[\w+:]+://")
_IN_A_URL = re.compile(r"://[^/:@]*:([^@]+)@|[?&][\w-]*(?:key|token|secret|password|sig)=([^&#]+)", re.IGNORECASE)
_STAND_INS = ("password", "postgres", "changeme", "disabled", "required", "optional", "not-needed", "lm-studio")


def read_env_file(path: Path) -> dict[str, str]:
    return _values(path.read_text("utf-8-sig", "surrogateescape"))


def _values(text: str) -> dict[str, str]:
    from dotenv import dotenv_values

    return {name: value for name, value in dotenv_values(stream=StringIO(text)).items() if value is not None}


def load_env_file(path: Path) -> dict[str, str]:
    """Read an --env-file strictly, since a line that is skipped would be a missing key. No error quotes the file."""
    from dotenv.parser import parse_stream

    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(
            f"--env-file {path} cannot be read: {error.strerror}. Name a file of NAME=value lines."
        ) from None
    except UnicodeDecodeError:
        raise UsageError(f"--env-file {path} is not UTF-8. Save it in that encoding.") from None
    for entry in parse_stream(StringIO(text)):
        written, line = entry.original
        if entry.error or "\0" in written or (entry.key and not re.fullmatch(r"[\w.-]+", entry.key)):
            blank_lines_before = written[: -len(written.lstrip())]
            line += blank_lines_before.count("\n")
            raise UsageError(f"--env-file {path}: line {line} is not NAME=value. Mend it, or start it with #.")
    return _values(text)


def keys_in(name: str, value: str) -> list[str]:
    """The parts of a variable that are secret, going by its name and by their look."""
    parts = _candidates(name.upper(), value.strip())
    return [part for part in parts if len(part) >= SHORTEST_KEY and part.lower() not in _STAND_INS]


def _candidates(name: str, value: str) -> Iterator[str]:
    if _URL.match(value):
        yield from _candidates_in_url(name, value)
        return
    if _PUBLIC_NAME.search(name) or _FILE_PATH.fullmatch(value):
        return
    if _SECRET_NAME.search(name) or _RANDOM.search(value):
        yield value
        yield value.removeprefix("Bearer ")
        for part in value.split(","):
            if _RANDOM.search(part.strip()):
                yield part.strip()


def _candidates_in_url(name: str, url: str) -> Iterator[str]:
    for password, parameter in _IN_A_URL.findall(url):
        secret = password or parameter
        yield secret
        yield unquote(secret)
    if "WEBHOOK" in name:
        yield url
