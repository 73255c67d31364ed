"""Reading and writing record files, without TensorFlow or MindSpore."""

import gzip
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.atomic import replacing
from workbench.corpus import cache
from workbench.corpus.examples import COLUMN_SETS, Examples
from workbench.errors import WorkbenchError
from workbench.memory import reusing_memory
from workbench.readers.files import Paths, data_files, digest_of
from workbench.readers.tasks import mindrecord, tf_example, tfrecord
from workbench.readers.tasks.record_schema import Misfit, Spec, read_schema

_NOT_RECORDS = {".db", ".json", ".idx", ".index", ".tfindex", ".md", ".txt", ".crc"}
_SEQUENCES = {*COLUMN_SETS["pretraining"]} - {"next_sentence_labels"}  # lists, even of one value
_FILE = "\0file"  # a column of our own in the cache


def read_records(
    source: Paths,
    schema: str | Path | None = None,
    *,
    columns: str | Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
) -> Examples:
    """TFRecord (plain or gzip) or MindRecord, from a file, a list or a folder. One MindRecord shard brings the others.

    `schema` is MindSpore's JSON file for TFRecord. Without one, a column that has one value in every record gives
    single values. `columns` and `rename` are as in `Examples.select`. The rows are memory-mapped from the cache.
    """
    files = _with_shards(source)
    specs, limit = ({}, None) if schema is None else read_schema(Path(schema).expanduser())
    is_mindrecord = mindrecord.is_mindrecord(files[0])
    if schema is not None and is_mindrecord:
        raise WorkbenchError(f"{files[0]} is MindRecord, which holds its own schema; leave schema out")
    old_names = {new: old for old, new in (rename or {}).items()}
    wanted = list(specs) or [
        old_names.get(name, name)
        for name in (COLUMN_SETS.get(columns, ()) if isinstance(columns, str) else columns or ())
    ]

    name = str(source) if isinstance(source, str | Path) else " + ".join(map(str, files))
    key = cache.key([digest_of(file) for file in files], repr(specs), limit, wanted)
    with reusing_memory():
        table = cache.cached_table(
            "records", key, name, lambda: _batches(name, files, is_mindrecord, wanted, specs, limit)
        )
    file_ends = np.bincount(table[_FILE].to_numpy()).cumsum().tolist()
    table = table.drop_columns(_FILE)
    if not specs:
        table = pa.table(
            {
                column: _single_if_possible(table[column], (rename or {}).get(column, column))
                for column in table.column_names
            }
        )
    return Examples(table=table, name=name, file_ends=file_ends, facts={"files": len(files)}).select(columns, rename)


def write_records(rows: Examples | Mapping[str, Any], path: str | Path) -> Path:
    """Write examples, or a dict of columns, as `tf.train.Example`s in a TFRecord file. A `.gz` name compresses it."""
    path = Path(path).expanduser()
    with replacing(path) as draft, gzip.open(draft, "wb", 6) if path.suffix == ".gz" else draft.open("wb") as stream:
        for block in Examples.of(rows).blocks():
            stream.write(b"".join(map(tfrecord.framed, tf_example.serialized(block))))
    return path


def _with_shards(source: Paths) -> list[Path]:
    files = data_files(source, lambda path: path.suffix.lower() not in _NOT_RECORDS, "record")
    if not isinstance(source, str | Path):  # as in MindSpore, a list means those files only
        return files
    return list(dict.fromkeys(shard for file in files for shard in _shards_of(file)))


def _shards_of(file: Path) -> list[Path]:
    names = mindrecord.read_header(file).shards if mindrecord.is_mindrecord(file) else []
    if len(names) < 2:
        return [file]
    if missing := next((name for name in names if not (file.parent / name).is_file()), None):
        raise WorkbenchError(f"{file} is one of {len(names)} shards, and {missing} is missing; list those to read")
    return [file.parent / name for name in names]


def _batches(
    name: str, files: list[Path], is_mindrecord: bool, wanted: list[str], specs: dict[str, Spec], limit: int | None
) -> Iterator[pa.RecordBatch]:
    n_rows, first_schema = 0, None
    kinds: dict[str, str | None] = {}
    for index, file in enumerate(files):
        remaining = None if limit is None else limit - n_rows
        for columns in (
            mindrecord.mindrecord_blocks(file)
            if is_mindrecord
            else _tfrecord_blocks(file, kinds, wanted, specs, remaining)
        ):
            batch = pa.record_batch(columns)
            first_schema = first_schema or batch.schema
            if batch.schema != first_schema:
                raise WorkbenchError(f"{file} and {files[0]} differ in their columns or types; read them one at a time")
            n_rows += len(batch)
            yield batch.append_column(_FILE, pa.array(np.full(len(batch), index, np.int32)))
    if not n_rows:
        raise WorkbenchError(f"{name} has no records; check the path")


def _tfrecord_blocks(
    file: Path, kinds: dict[str, str | None], wanted: list[str], specs: dict[str, Spec], limit: int | None
) -> Iterator[dict[str, pa.Array]]:
    for first, records in tfrecord.record_blocks(file, limit):
        columns = tf_example.parse_block(file, first, records, kinds, wanted)
        for name, spec in specs.items():
            try:
                columns[name] = spec.apply(columns[name])
            except Misfit as misfit:
                raise tfrecord.record_error(
                    file, first + misfit.row, f"{name} {misfit}; correct the schema"
                ) from misfit
        yield columns


def _single_if_possible(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    is_flat_list = pa.types.is_nested(column.type) and not pa.types.is_nested(column.type.value_type)
    if (
        name in _SEQUENCES
        or not is_flat_list
        or pc.min_max(pc.list_value_length(column)).as_py() != {"min": 1, "max": 1}
    ):
        return column
    return pc.list_flatten(column)
