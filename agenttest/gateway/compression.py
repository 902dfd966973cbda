"""Decompressing a body in small pieces, so that its reader can stop at a limit however far it would expand."""

import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

ENCODINGS = ("gzip", "x-gzip", "deflate", "zstd")
_SLICE = {"zstd": 128}
"""Bytes fed at a time. Zstandard expands 32,000 times at most and deflate 1,000, so a piece is about 4 MB at most."""


class BadEncoding(Exception):
    pass


def decompressed(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    decoder = None
    for data in _sliced(chunks, _SLICE.get(encoding, 4096)):
        while data:
            if decoder is None or decoder.eof:  # a body may have several members or frames
                decoder, failure = _decoder(encoding, data[0])
            try:
                piece = decoder.decompress(data)
            except failure as error:
                raise BadEncoding(str(error)) from None
            data = decoder.unused_data if decoder.eof else b""
            if piece:
                yield piece
    if decoder and not decoder.eof:
        raise BadEncoding("it ends early")


def _sliced(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    for chunk in chunks:
        for start in range(0, len(chunk), size):
            yield chunk[start : start + size]


def _decoder(encoding: str, first_byte: int) -> tuple[Any, type[Exception]]:
    """A decompressor, and what it raises on bad data."""
    if encoding == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return zstd.ZstdDecompressor(), zstd.ZstdError
    if encoding != "deflate":
        return zlib.decompressobj(zlib.MAX_WBITS | 16), zlib.error
    if first_byte & 0x0F == zlib.DEFLATED:
        return zlib.decompressobj(zlib.MAX_WBITS), zlib.error
    return zlib.decompressobj(-zlib.MAX_WBITS), zlib.error  # some servers leave out the zlib header
