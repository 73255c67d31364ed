"""`tf.train.Example` messages to columns and back.

The messages here have TensorFlow's field numbers, but leave each feature as bytes. Protobuf merges messages that are
joined, so a whole column's features are then parsed in one call, with a marker value between the records.
"""

import secrets
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.corpus.ragged import Ragged
from workbench.errors import WorkbenchError, import_extra
from workbench.readers.tasks.tfrecord import record_error

_KINDS = ("bytes_list", "float_list", "int64_list")  # in the order of their field numbers
_FIELDS = {  # name, type, and whether it repeats
    "BytesList": [("value", "bytes", True)],
    "FloatList": [("value", "fixed32", True)],  # a float's bits, so that every one comes through unchanged
    "Int64List": [("value", "int64", True)],
    "Feature": [
        (kind, message, False) for kind, message in zip(_KINDS, ["BytesList", "FloatList", "Int64List"], strict=True)
    ],
    "Entry": [("key", "string", False), ("value", "bytes", False)],
    "Features": [("feature", "Entry", True)],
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
    return [classes["Example"], classes["Feature"]]


Example, Feature = _message_classes()
DecodeError = import_extra("google.protobuf.message", "records").DecodeError


def parse_block(
    path: Path, first: int, records: list[bytes], kinds: dict[str, str | None], wanted: Collection[str] | None
) -> dict[str, pa.Array]:
    """A list array for each column. `kinds` holds what earlier blocks had, and is filled in by the first."""
    rows = []
    for number, record in enumerate(records, first):
        try:
            rows.append({entry.key: entry.value for entry in Example.FromString(record).features.feature})
        except DecodeError as error:
            raise record_error(path, number, "this is not a tf.train.Example; no other message can be read") from error
    if not kinds:
        kinds.update(dict.fromkeys(wanted or sorted(rows[0])))
    for number, row in enumerate(rows, first):
        if not kinds or not (row.keys() >= kinds.keys() if wanted else row.keys() == kinds.keys()):
            present, expected = ", ".join(sorted(row)) or "none", ", ".join(kinds) or "some"
            problem = f"it has the columns {present}, where {expected} are expected"
            raise record_error(
                path, number, f"{problem}; choose those that every record has, or map others with rename"
            )
    return {name: _column(path, first, name, [row[name] for row in rows], kinds) for name in kinds}


def serialized(block: pa.RecordBatch) -> Iterator[bytes]:
    """An `Example` for each row. Nested lists are flattened, as TFRecord has no shapes."""
    columns = {name: _features(name, block[name]) for name in block.schema.names}
    for row in zip(*columns.values(), strict=True):
        entries = [{"key": name, "value": feature} for name, feature in zip(columns, row, strict=True)]
        yield Example(features={"feature": entries}).SerializeToString()


def _column(path: Path, first: int, name: str, features: list[bytes], kinds: dict[str, str | None]) -> pa.Array:
    if kinds[name] is None:
        tag = next((feature[0] >> 3 for feature in features if feature), len(_KINDS))
        kinds[name] = _KINDS[(tag - 1) % len(_KINDS)]
    kind = str(kinds[name])
    values = None if kind == "bytes_list" else _numbers(features, kind)
    if values is None:  # bytes, or something is wrong: one at a time
        lists = [_values(path, number, name, feature, kind) for number, feature in enumerate(features, first)]
        if kind == "bytes_list":
            return pa.array(lists, pa.large_list(pa.large_binary()))
        joined = pa.array(lists, pa.large_list(pa.uint32() if kind == "float_list" else pa.int64()))
        values = Ragged.from_arrow(joined)
    return Ragged(values.flat.view(np.float32) if kind == "float_list" else values.flat, values.offsets).to_arrow()


def _numbers(features: list[bytes], kind: str) -> Ragged | None:
    marker = secrets.randbits(32 if kind == "float_list" else 62)
    between = Feature(**{kind: {"value": [marker]}}).SerializeToString()
    try:
        merged = Feature.FromString(between.join([*features, b""]))
    except DecodeError:
        return None
    flat = np.asarray(getattr(merged, kind).value, np.uint32 if kind == "float_list" else np.int64)
    is_value = flat != marker
    ends = np.flatnonzero(~is_value)
    if len(ends) != len(features) or len(merged.ListFields()) > 1:
        return None
    return Ragged(flat[is_value], np.append(0, ends - np.arange(len(ends))))


def _values(path: Path, number: int, name: str, feature: bytes, kind: str) -> list[Any]:
    try:
        parsed = Feature.FromString(feature)
    except DecodeError as error:
        raise record_error(path, number, f"the column {name} is damaged; write the file again") from error
    if other := next((field.name for field, _ in parsed.ListFields() if field.name != kind), None):
        raise record_error(path, number, f"{name} is a {other} here, and a {kind} before; write it one way")
    return list(getattr(parsed, kind).value)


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
        Feature(**{kind: {"value": values[start:end]}}).SerializeToString() for start, end in pairwise(offsets.tolist())
    ]
