"""What a git index stages, without the timestamps that git refreshes whenever it looks at a tree.

Read here, not by git: the agent controls that repository's config, and config can make git run programs.
The format is git's gitformat-index(5).
"""

import hashlib
import struct

_HEADER_BYTES = 12
_STAT_BYTES = 40
_MODE = slice(24, 28)
_EXTENDED = 0x4000
_NAME_LENGTH = 0x0FFF


def staged_digest(data: bytes) -> str | None:
    """A hash of each entry's mode, object, flags and path. None if this is not a whole, readable index."""
    if not data.startswith(b"DIRC"):
        return None
    # Longest first: with index.skipHash the checksum is all zeros, and 32 of them end in 20.
    for algorithm in ("sha256", "sha1"):
        size = hashlib.new(algorithm).digest_size
        body, checksum = data[:-size], data[-size:]
        if checksum in (hashlib.new(algorithm, body).digest(), bytes(size)):
            try:
                return _hash_entries(data, size)
            except (ValueError, IndexError, struct.error):
                continue
    return None


def _hash_entries(data: bytes, object_bytes: int) -> str:
    version, count = struct.unpack_from(">II", data, 4)
    digest = hashlib.sha256()
    start = _HEADER_BYTES
    for _ in range(count):
        flags_at = start + _STAT_BYTES + object_bytes
        (flags,) = struct.unpack_from(">H", data, flags_at)
        name_at = flags_at + 2
        if flags & _EXTENDED:  # two more bytes of flags follow
            name_at += 2
        if version == 4:  # the name follows a variable-length count of bytes to drop from the previous one
            while data[name_at] & 0x80:
                name_at += 1
            end = next_start = data.index(b"\0", name_at + 1) + 1
        else:
            end = data.index(b"\0", name_at + (flags & _NAME_LENGTH)) + 1
            next_start = start + (end - start + 7) // 8 * 8  # an entry is padded to a multiple of 8 bytes
        status = data[start : start + _STAT_BYTES]
        digest.update(status[_MODE])
        digest.update(data[start + _STAT_BYTES : end])
        start = next_start
    return digest.hexdigest()
