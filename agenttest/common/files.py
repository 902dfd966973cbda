"""Hashing, decoding, locks and atomic writes."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def sha256_of_file(path: Path | str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:  # file_digest would clear a large buffer for each small file
        while block := file.read(1 << 16):
            digest.update(block)
    return digest.hexdigest()


def sha256_of_value(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def json_bytes(value: Any, indent: int | None = None) -> bytes:
    """Readable UTF-8 JSON with a final newline. A lone surrogate becomes its JSON escape."""
    return (json.dumps(value, ensure_ascii=False, indent=indent) + "\n").encode(errors="backslashreplace")


def read_if_file(folder: Path, path: str) -> bytes | None:
    if not os.path.isfile(folder / path):
        return None
    return (folder / path).read_bytes()


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decode a text file as editors and git save it, with LF line ends. Raises UnicodeDecodeError."""
    return data.decode(json.detect_encoding(data), errors).replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def locked(folder: Path, shared: bool = False) -> Iterator[None]:
    """Take turns with other commands. A folder is locked, since a file's lock would be lost when it is replaced."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Write a file so that readers see the old one or the new one, whole; if `durable`, after a power cut too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except BaseException as error:
        partial.unlink(missing_ok=True)
        if isinstance(error, OSError):
            error.filename = str(path)
        raise


def write_atomically(path: Path, data: bytes, durable: bool = True) -> None:
    with replacing(path, durable) as file:
        file.write(data)


def write_plainly(path: Path | str, data: bytes, mode: int | None = None) -> None:
    """Every case writes several small files, and `open` makes four more system calls for each."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
        if mode is not None:
            os.fchmod(descriptor, mode)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        os.close(descriptor)


def write_each_atomically(folder: str, contents: Mapping[str, bytes]) -> None:
    """Write files into a folder that has one writer, and need not survive a power cut."""
    os.makedirs(folder, exist_ok=True)
    for name, data in contents.items():
        path = os.path.join(folder, name)
        partial = path
        if data:  # an empty file cannot be seen half written
            partial = f"{path}.partial"
        try:
            write_plainly(partial, data)
            if partial != path:
                os.replace(partial, path)
        except OSError as error:
            with suppress(OSError):
                os.unlink(partial)
            error.filename = path
            raise
