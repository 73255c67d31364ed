"""TFRecord's framing: each record is its length, that length's checksum, its bytes, and their checksum."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from workbench.errors import WorkbenchError, import_extra

MAX_RECORD_BYTES = 2**26
_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
_GZIP = b"\x1f\x8b\x08"
_BLOCK_BYTES, _BLOCK_RECORDS = 2**22, 2**14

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
    """The file's records, checked, a few megabytes at a time. Each block comes with its first record's number."""
    block: list[bytes] = []
    first, n_bytes, checked = 1, 0, set()
    with _open(path) as stream:
        while limit is None or first + len(block) <= limit:
            try:
                if not (header := stream.read(_HEADER.size)):
                    break
                if header not in checked and not _is_header(header):
                    raise EOFError if len(header) < _HEADER.size else ValueError("its length fails its checksum")
                checked.add(header)
                if (size := _HEADER.unpack(header)[0]) > MAX_RECORD_BYTES:
                    raise ValueError(f"it claims {size:,} bytes, and {MAX_RECORD_BYTES:,} is the most")
                record, footer = stream.read(size), stream.read(_FOOTER.size)
                if footer != _FOOTER.pack(_checksum(record)):
                    raise EOFError if len(footer) < _FOOTER.size else ValueError("its bytes fail their checksum")
            except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
                problem = "the file is cut short" if isinstance(error, EOFError) else error
                raise record_error(path, first + len(block), f"{problem}; get the file again") from error
            block.append(record)
            if (n_bytes := n_bytes + size) >= _BLOCK_BYTES or len(block) == _BLOCK_RECORDS:
                yield first, block
                block, first, n_bytes, checked = [], first + len(block), 0, set()
    if block:
        yield first, block


def _checksum(data: bytes) -> int:
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF  # TensorFlow's mask


def _is_header(header: bytes) -> bool:
    return len(header) == _HEADER.size and _HEADER.unpack(header)[1] == _checksum(header[:8])


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    """TensorFlow's writers give a compressed file no suffix of its own, so the first bytes decide."""
    with path.open("rb") as stream:
        start = stream.read(_HEADER.size)
    return gzip.open(path) if start.startswith(_GZIP) and not _is_header(start) else path.open("rb", buffering=2**18)
