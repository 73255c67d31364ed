"""MindRecord: a JSON header, then pages of rows. Raw pages hold single values, and blob pages hold arrays.

The format has no checksums, so only damage to its structure can be found. Its SQLite index is not needed.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from workbench.corpus.ragged import Ragged, offsets_of
from workbench.errors import WorkbenchError, import_extra
from workbench.readers.tasks.record_schema import Misfit, Spec
from workbench.readers.tasks.tfrecord import MAX_RECORD_BYTES, record_error

_SIZE_BYTES = 8
_MALFORMED = (
    KeyError,
    IndexError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    RecursionError,
    pa.ArrowException,
)


@dataclass(frozen=True, kw_only=True)
class Header:
    specs: dict[str, Spec]
    blob_fields: list[str]
    shards: list[str]
    pages: dict[str, list[tuple[int, int, int]]]  # by kind: each one's start, bytes and rows


def is_mindrecord(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(_SIZE_BYTES + 2)[4:] == b'\0\0\0\0{"'


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as stream:
            header = json.loads(_sized(stream))
        (schema,) = header["schema"]
        pages: dict[str, list[tuple[int, int, int]]] = {"BLOB_DATA": [], "RAW_DATA": []}
        for page in sorted(header["page"], key=lambda page: page["page_type_id"]):
            start = int(header["header_size"]) + int(page["page_id"]) * int(header["page_size"])
            if not 0 < start < 2**62:
                raise ValueError(start)
            pages[page["page_type"]].append(
                (start, int(page["page_size"]), int(page["end_row_id"] - page["start_row_id"]))
            )
        specs = {name: Spec.of(entry) for name, entry in schema["schema"].items()}
        blob_fields = [name for name in schema["blob_fields"] if specs[name]]
        shards = [Path(address).name for address in header["shard_addresses"]]
    except (*_MALFORMED, EOFError) as error:
        raise WorkbenchError(f"{path}: the MindRecord header is damaged; get the file again") from error
    return Header(specs=specs, blob_fields=blob_fields, shards=shards, pages=pages)


def mindrecord_blocks(path: Path) -> Iterator[dict[str, pa.Array]]:
    """The file's columns, a page at a time."""
    header, first = read_header(path), 1
    raw_fields = [name for name in header.specs if name not in header.blob_fields]
    with path.open("rb") as raw_stream, path.open("rb") as blob_stream:
        raw_rows, blobs = _rows(raw_stream, header.pages["RAW_DATA"]), _rows(blob_stream, header.pages["BLOB_DATA"])
        for _, _, n_rows in header.pages["BLOB_DATA"]:
            rows: list[dict[str, Any]] = []
            try:
                for _ in range(n_rows):
                    rows.append(_row(header, next(raw_rows) if raw_fields else None, next(blobs)))
                if rows:
                    yield {name: _column(name, [row[name] for row in rows], header) for name in header.specs}
            except Misfit as misfit:
                raise record_error(path, first + misfit.row, f"{misfit}; get the file again") from misfit
            except (*_MALFORMED, EOFError, StopIteration) as error:
                problem = "the file is cut short" if isinstance(error, EOFError) else "it is damaged or too large"
                raise record_error(
                    path, first + min(len(rows), n_rows - 1), f"{problem}; get the file again"
                ) from error
            first += n_rows
        try:
            is_complete = not any(islice(blobs, 1))
        except (*_MALFORMED, EOFError):
            is_complete = False
    if not is_complete:
        raise record_error(path, first, "the header does not count it; get the file again")


def _sized(stream: IO[bytes]) -> bytes:
    prefix = stream.read(_SIZE_BYTES)
    if (size := int.from_bytes(prefix, "little")) > MAX_RECORD_BYTES:
        raise ValueError(size)
    if len(contents := stream.read(size)) < size or len(prefix) < _SIZE_BYTES:
        raise EOFError
    return contents


def _rows(stream: IO[bytes], pages: list[tuple[int, int, int]]) -> Iterator[bytes]:
    for start, n_bytes, _ in pages:
        stream.seek(start)
        while stream.tell() < start + n_bytes:
            row = _sized(stream)
            if stream.tell() > start + n_bytes:
                raise ValueError("a row runs past its page")
            yield row


def _row(header: Header, raw: bytes | None, blob: bytes) -> dict[str, Any]:
    row = {} if raw is None else import_extra("msgpack", "records").unpackb(raw)
    if len(header.blob_fields) == 1:  # a lone field has no size before it
        row[header.blob_fields[0]], blob = blob, b""
    else:
        for name in header.blob_fields:
            end = _SIZE_BYTES + int.from_bytes(blob[:_SIZE_BYTES], "big")
            if end > len(blob):
                raise ValueError(name)
            row[name], blob = blob[_SIZE_BYTES:end], blob[end:]
    if row.keys() != header.specs.keys() or (blob and header.blob_fields):
        raise ValueError("other fields")
    return row


def _column(name: str, cells: list[Any], header: Header) -> pa.Array:
    spec = header.specs[name]
    if name not in header.blob_fields or not spec.shape:
        if None in cells:
            raise Misfit(cells.index(None), f"{name} has no value")
        return pa.array(cells, spec.type)
    dtype = np.dtype(spec.type.to_pandas_dtype())
    if dtype.kind == "i":
        values = _expanded(cells)
    else:
        values = Ragged(
            np.frombuffer(b"".join(cells), dtype), offsets_of([len(cell) // dtype.itemsize for cell in cells])
        )
    return spec.apply(values.to_arrow())


def _expanded(cells: list[bytes]) -> Ragged:
    """Integer arrays are a count, then two bits for each one's width (1, 2, 4 or 8 bytes), then the integers."""
    counts = np.array([int.from_bytes(cell[:4], "big") for cell in cells])
    map_ends, sizes = 4 + (counts + 3) // 4, np.array([len(cell) for cell in cells])
    if (is_short := map_ends + counts > sizes).any():
        raise Misfit(int(is_short.argmax()), "an array is shorter than its count")
    maps = np.frombuffer(b"".join(cell[4:end] for cell, end in zip(cells, map_ends.tolist(), strict=True)), np.uint8)
    codes = (maps[:, None] >> np.array([6, 4, 2, 0], np.uint8) & 3).ravel()
    offsets = offsets_of(counts)
    widths = 1 << codes[
        np.arange(offsets[-1]) + np.repeat(4 * offsets_of(map_ends - 4)[:-1] - offsets[:-1], counts)
    ].astype(np.int64)
    starts = offsets_of(widths)
    if (is_wrong := np.diff(starts[offsets]) != sizes - map_ends).any():
        raise Misfit(int(is_wrong.argmax()), "an array's bytes do not match its widths")
    data = b"".join(cell[end:] for cell, end in zip(cells, map_ends.tolist(), strict=True)) + bytes(8)
    from_each_byte = np.ndarray(len(data) - 7, "<i8", data, strides=(1,))
    unused_bits = 64 - 8 * widths
    return Ragged(from_each_byte[starts[:-1]] << unused_bits >> unused_bits, offsets)  # the shifts extend the sign
