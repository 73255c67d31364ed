"""Arrays on disk, found by a hash of whatever made them.

An entry is one Arrow file followed by its CRC-32. It is written atomically and read memory-mapped.
"""

import hashlib
import io
import json
import os
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from platformdirs import user_cache_path

from workbench.atomic import replacing
from workbench.errors import notify

_FORMAT = 1  # raise it whenever the same source and settings would give other arrays
_CRC_BYTES = 4
_SUFFIX = ".wbcache"

Arrays = dict[str, pa.Array]


@dataclass(frozen=True, kw_only=True)
class Entry:
    kind: str
    source: str
    n_bytes: int
    path: Path


def home() -> Path:
    """The folder for the cache and for downloads. `WORKBENCH_CACHE` moves it."""
    return Path(os.environ.get("WORKBENCH_CACHE") or user_cache_path("lm-workbench")).expanduser()


def key(*ingredients: Any) -> str:
    return hashlib.sha256(json.dumps([_FORMAT, *ingredients], sort_keys=True).encode()).hexdigest()


def cached(kind: str, entry_key: str | None, source: str, build: Callable[[], Arrays]) -> Arrays:
    """The stored arrays, built first if they are missing or damaged. Without a key, nothing is stored."""

    @cache
    def as_one_row() -> list[pa.RecordBatch]:  # of lists, because the arrays differ in length
        return [
            pa.record_batch(
                {name: pa.LargeListArray.from_arrays([0, len(array)], array) for name, array in build().items()}
            )
        ]

    table = cached_table(kind, entry_key, source, as_one_row)
    return {name: table[name].chunk(0).values for name in table.column_names}


def cached_table(
    kind: str, entry_key: str | None, source: str, build: Callable[[], Iterable[pa.RecordBatch]]
) -> pa.Table:
    """Likewise for a table. Its batches are written as they come, so it can be larger than memory."""
    if entry_key is None:
        return pa.Table.from_batches(build())
    path = home() / f"{kind}-{entry_key}{_SUFFIX}"
    if reader := _open(path, verify=True):
        return reader.read_all()
    batches = iter(build())
    first = next(batches)  # a source that cannot be read is not the cache's fault
    metadata = {**(first.schema.metadata or {}), b"source": source.encode(errors="replace")}
    try:
        _write(path, chain([first], batches), first.schema.with_metadata(metadata))
    except OSError as error:
        notify(f"could not write the cache in {home()} ({error}); set WORKBENCH_CACHE to another folder")
    else:
        reader = _open(path, verify=False)
    return reader.read_all() if reader else pa.Table.from_batches(build())


def entries() -> list[Entry]:
    """What the cache holds."""
    found = []
    for path in sorted(home().glob(f"*{_SUFFIX}")):
        reader = _open(path, verify=True)
        source = reader.schema.metadata[b"source"].decode() if reader else "(damaged)"
        found.append(Entry(kind=path.name.split("-")[0], source=source, n_bytes=path.stat().st_size, path=path))
    return found


def clear() -> None:
    """Delete every entry, and what killed writers left. Downloads and other files in the folder stay."""
    for path in [*home().glob(f"*{_SUFFIX}"), *home().glob(f".*{_SUFFIX}.*")]:
        path.unlink(missing_ok=True)


class _SummingFile(io.BufferedWriter):
    checksum = 0

    def write(self, data: Any) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return super().write(data)


def _write(path: Path, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> None:
    # Not durable, because the checksum catches what a power cut leaves.
    with replacing(path, durable=False) as draft, _SummingFile(io.FileIO(draft, "w")) as stream:
        with pa.ipc.new_file(stream, schema) as writer, ThreadPoolExecutor(1) as pool:
            written = pool.submit(lambda: None)
            for batch in batches:  # each is written while the next is made
                written.result()
                written = pool.submit(writer.write_batch, batch)
            written.result()
        stream.write(stream.checksum.to_bytes(_CRC_BYTES))


def _open(path: Path, verify: bool) -> pa.ipc.RecordBatchFileReader | None:
    try:
        contents = _mapped(path)
        body, checksum = contents[:-_CRC_BYTES], contents[-_CRC_BYTES:].to_pybytes()
        return None if verify and zlib.crc32(body).to_bytes(_CRC_BYTES) != checksum else pa.ipc.open_file(body)
    except (OSError, pa.ArrowInvalid):
        return None


def _mapped(path: Path) -> pa.Buffer:
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()
