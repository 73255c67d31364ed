"""TFRecord's framing: each record is its length, that length's checksum, its bytes, and their checksum."""

import gzip
import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from workbench.errors import WorkbenchError, import_extra

MAX_RECORD_BYTES = 2**26
_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
_GZIP = b"\x1f\x8b\x08"
_BLOCK_BYTES = 2**20

crc32c = import_extra("crc32c", "records").crc32c


def record_error(path: Path, number: int, problem: str) -> WorkbenchError:
    return WorkbenchError(f"{path}, record {number:,}: {problem}")


def framed(record: bytes) -> bytes:
    return (
        _HEADER.pack(len(record), _checksum(len(record).to_bytes(8, "little")))
        + record
        + _FOOTER.pack(_checksum(record))
    )


def record_blocks(path: Path, limit: int | None = None) -> Iterator[tuple[int, list[bytes]]]:
    """The file's records, checked, a megabyte at a time. Each block comes with its first record's number."""
    first, left, is_spent = 1, b"", False
    with _open(path) as stream:
        while not is_spent and (limit is None or first <= limit):
            block: list[bytes] = []
            try:
                more = stream.read(max(_BLOCK_BYTES, len(left)))
                is_spent = not more
                if is_spent and left:
                    raise EOFError
                left = _split(left + more, block, math.inf if limit is None else limit + 1 - first)
            except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
                problem = "the file is cut short" if isinstance(error, EOFError) else error
                raise record_error(path, first + len(block), f"{problem}; get the file again") from error
            if block:
                yield first, block
            first += len(block)


def _split(data: bytes, records: list[bytes], most: float) -> bytes:
    """Add the whole records at the start of `data` to `records`, and return what is left."""
    start, sizes = 0, {}
    while start + _HEADER.size <= len(data) and len(records) < most:
        header = data[start : start + _HEADER.size]
        if header not in sizes:
            sizes[header] = _HEADER.unpack(header)[0]
            if not _is_header(header):
                raise ValueError("its length fails its checksum")
            if sizes[header] > MAX_RECORD_BYTES:
                raise ValueError(f"it claims {sizes[header]:,} bytes, and {MAX_RECORD_BYTES:,} is the most")
        end = start + _HEADER.size + sizes[header]
        if end + _FOOTER.size > len(data):
            break
        record = data[start + _HEADER.size : end]
        if _FOOTER.unpack_from(data, end)[0] != _checksum(record):
            raise ValueError("its bytes fail their checksum")
        records.append(record)
        start = end + _FOOTER.size
    return data[start:]


def _checksum(data: bytes) -> int:
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF  # TensorFlow's mask


def _is_header(header: bytes) -> bool:
    return len(header) == _HEADER.size and _HEADER.unpack(header)[1] == _checksum(header[:8])


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    """TensorFlow's writers give a compressed file no suffix of its own, so the first bytes decide."""
    with path.open("rb") as stream:
        start = stream.read(_HEADER.size)
    return gzip.open(path) if start.startswith(_GZIP) and not _is_header(start) else path.open("rb")
