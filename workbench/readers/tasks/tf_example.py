"""`tf.train.Example` messages to columns and back.

The messages here have TensorFlow's field numbers, but leave each entry of the feature map as bytes. Protobuf merges
messages that are joined, so one call parses a block's records, and one more a whole column, with markers between the
records. A block with anything unusual in it is parsed a record at a time, which also finds the one that is at fault.
"""

import secrets
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.errors import WorkbenchError, import_extra
from workbench.readers.tasks.tfrecord import record_error

_TYPES = {"bytes_list": pa.large_binary(), "float_list": pa.uint32(), "int64_list": pa.int64()}  # by field number
_FIELDS = {  # name, type, and whether it repeats
    "BytesList": [("value", "bytes", True)],
    "FloatList": [("value", "fixed32", True)],  # a float's bits, so that every one comes through unchanged
    "Int64List": [("value", "int64", True)],
    "Feature": [
        (kind, message, False) for kind, message in zip(_TYPES, ["BytesList", "FloatList", "Int64List"], strict=True)
    ],
    "Entry": [("key", "string", False), ("value", "Feature", False)],
    "Features": [("feature", "bytes", True)],
    "Example": [("features", "Features", False)],
}


def _message_classes() -> list[Any]:
    descriptors, factory = (
        import_extra(f"google.protobuf.{name}", "records") for name in ("descriptor_pb2", "message_factory")
    )
    file, field = (
        descriptors.FileDescriptorProto(name="workbench.proto", syntax="proto3"),
        descriptors.FieldDescriptorProto,
    )
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind, repeats) in enumerate(fields, 1):
            typed = (
                {"type": field.TYPE_MESSAGE, "type_name": f".{kind}"}
                if kind in _FIELDS
                else {"type": f"TYPE_{kind.upper()}"}
            )
            message.field.add(
                name=field_name, number=number, label=field.LABEL_REPEATED if repeats else field.LABEL_OPTIONAL, **typed
            )
    classes = factory.GetMessages([file])
    return [classes[name] for name in ("Example", "Entry")]


Example, Entry = _message_classes()
DecodeError = import_extra("google.protobuf.message", "records").DecodeError

Kinds = dict[str, str | None]  # each column's, once a record has shown it


def parse_block(
    path: Path, first: int, records: list[bytes], kinds: Kinds, wanted: Collection[str]
) -> dict[str, pa.Array]:
    """A list array for each column. `kinds` holds what earlier blocks had, and is filled in by the first."""
    if not kinds:
        kinds.update(dict.fromkeys(wanted or sorted(_entries(path, first, records[0]))))
        _row(path, first, records[0], kinds, wanted)
    if (columns := _all_at_once(records, kinds, wanted)) is not None:
        return columns
    rows = [_row(path, number, record, kinds, wanted) for number, record in enumerate(records, first)]
    kinds |= {name: kind or "int64_list" for name, kind in kinds.items()}
    lists = {
        name: pa.array([row[name] for row in rows], pa.large_list(_TYPES[str(kind)])) for name, kind in kinds.items()
    }
    return {
        name: each.view(pa.large_list(pa.float32())) if kinds[name] == "float_list" else each
        for name, each in lists.items()
    }


def serialized(block: pa.RecordBatch) -> Iterator[bytes]:
    """An `Example` for each row. Nested lists are flattened, as TFRecord has no shapes."""
    for entries in zip(*(_features(name, block[name]) for name in block.schema.names), strict=True):
        yield Example(features={"feature": entries}).SerializeToString()


def _all_at_once(records: list[bytes], kinds: Kinds, wanted: Collection[str]) -> dict[str, pa.Array] | None:
    marker = secrets.token_bytes(8)
    between = Example(features={"feature": [marker]}).SerializeToString()
    try:
        entries = pa.array(Example.FromString(between.join([*records, b""])).features.feature[:], pa.large_binary())
        is_marker = pc.equal(entries, marker).to_numpy(zero_copy_only=False)
        n_records, owners, columns = len(records), is_marker.cumsum(), {}
        if is_marker.sum() != n_records or not (wanted or len(entries) == n_records * (len(kinds) + 1)):
            return None
        for name, kind in kinds.items():
            is_own = pc.starts_with(entries, Entry(key=name).SerializeToString())
            if kind is None or not np.array_equal(owners[is_own.to_numpy(zero_copy_only=False)], np.arange(n_records)):
                return None
            columns[name] = _column(entries.filter(is_own), kind)
    except DecodeError:
        return None
    return columns


def _column(entries: pa.Array, kind: str) -> pa.Array:
    """Raises `DecodeError` unless every entry is a list of this kind."""
    marker: Any = secrets.token_bytes(8) if kind == "bytes_list" else secrets.randbits(_TYPES[kind].bit_width - 1)
    between = pa.scalar(Entry(value={kind: {"value": [marker]}}).SerializeToString(), pa.large_binary())
    joined = pc.binary_join(pa.LargeListArray.from_arrays([0, len(entries)], entries), between)[0].as_py()
    merged = Entry.FromString(joined + between.as_py()).value
    values = getattr(merged, kind).value
    flat = (
        pa.array(values[:], _TYPES[kind])
        if kind == "bytes_list"
        else pa.array(np.asarray(values, _TYPES[kind].to_pandas_dtype()))
    )
    is_marker = pc.equal(flat, pa.scalar(marker, _TYPES[kind]))
    ends = pc.indices_nonzero(is_marker).to_numpy().astype(np.int64)
    if len(ends) != len(entries) or len(merged.ListFields()) > 1:
        raise DecodeError
    flat = flat.filter(pc.invert(is_marker))
    offsets = np.append(0, ends - np.arange(len(ends)))
    return pa.LargeListArray.from_arrays(offsets, flat.view(pa.float32()) if kind == "float_list" else flat)


def _entries(path: Path, number: int, record: bytes) -> dict[str, Any]:
    try:
        return {entry.key: entry.value for entry in map(Entry.FromString, Example.FromString(record).features.feature)}
    except DecodeError as error:
        raise record_error(path, number, "it is damaged, or is not a tf.train.Example; write the file again") from error


def _row(path: Path, number: int, record: bytes, kinds: Kinds, wanted: Collection[str]) -> dict[str, list[Any]]:
    features = _entries(path, number, record)
    if not kinds or not (features.keys() >= kinds.keys() if wanted else features.keys() == kinds.keys()):
        present, expected = ", ".join(sorted(features)) or "none", ", ".join(kinds) or "some"
        problem = f"it has the columns {present}, where {expected} are expected"
        raise record_error(path, number, f"{problem}; choose those that every record has, or map others with rename")
    row: dict[str, list[Any]] = {name: [] for name in kinds}
    for name in kinds:
        for field, values in features[name].ListFields():
            kinds[name] = kinds[name] or field.name
            if field.name != kinds[name]:
                raise record_error(
                    path, number, f"{name} is a {field.name} here, and a {kinds[name]} before; write it one way"
                )
            row[name] = values.value[:]
    return row


def _features(name: str, column: pa.Array) -> list[bytes]:
    offsets = np.arange(len(column) + 1)
    while (
        pa.types.is_list(column.type) or pa.types.is_large_list(column.type) or pa.types.is_fixed_size_list(column.type)
    ):
        offsets, column = (
            np.append(0, np.cumsum(pc.list_value_length(column).fill_null(0)))[offsets],
            column.flatten(),
        )
    if column.null_count or pa.types.is_nested(column.type):
        raise WorkbenchError(
            f"the column {name} has missing or structured values, which TFRecord cannot hold; leave it out"
        )
    if pa.types.is_floating(column.type):
        kind, values = "float_list", column.to_numpy().astype(np.float32).view(np.uint32).tolist()
    elif pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        kind, values = "int64_list", column.cast(pa.int64()).to_numpy().tolist()
    else:
        kind, values = "bytes_list", column.cast(pa.large_binary()).to_pylist()
    return [
        Entry(key=name, value={kind: {"value": values[start:end]}}).SerializeToString()
        for start, end in pairwise(offsets.tolist())
    ]
