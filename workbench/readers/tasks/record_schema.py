"""MindSpore's schemas: which columns there are, and their types and shapes."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.corpus.ragged import offsets_of
from workbench.errors import WorkbenchError
from workbench.readers.files import read_json

_TEXT_TYPES = {"string": pa.large_string(), "bytes": pa.large_binary()}


class Misfit(ValueError):
    """A row of a block does not fit its column's type or shape."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


@dataclass(frozen=True)
class Spec:
    type: pa.DataType
    shape: tuple[int, ...]  # one size may be -1, for any; () is a single value

    @staticmethod
    def of(entry: dict[str, Any]) -> "Spec":
        kind = _TEXT_TYPES.get(entry["type"]) or pa.from_numpy_dtype(np.dtype(entry["type"]))
        shape = tuple(map(int, entry.get("shape", [-1] * entry.get("rank", 0))))
        if (
            shape.count(-1) > 1
            or not all(size == -1 or 0 < size < 2**31 for size in shape)
            or abs(math.prod(shape)) >= 2**31
        ):
            raise ValueError(f"the shape {list(shape)}")
        return Spec(kind, shape)

    def apply(self, lists: pa.Array) -> pa.Array:
        """Each row's flat values, in this type and shape."""
        if lists.type.value_type == pa.large_binary() and self.type in (pa.uint8(), pa.int8()):
            lists = self._as_bytes(lists)
        lengths, fixed = pc.list_value_length(lists).to_numpy(), abs(math.prod(self.shape))
        is_wrong = lengths % fixed != 0 if -1 in self.shape else lengths != fixed
        if is_wrong.any():
            raise Misfit(
                int(is_wrong.argmax()), f"has {lengths[is_wrong][0]} values, unlike the shape {list(self.shape)}"
            )
        values = self._cast(lists)
        for depth in reversed(range(len(self.shape))):
            outer, size = self.shape[:depth], self.shape[depth]
            n_lists = lengths // fixed * -math.prod(outer) if -1 in outer else np.full(len(lengths), math.prod(outer))
            values = pa.LargeListArray.from_arrays(
                offsets_of(np.repeat(lengths // fixed if size == -1 else np.full(len(lengths), size), n_lists)), values
            )
        return values

    def _cast(self, lists: pa.Array) -> pa.Array:
        try:
            return lists.flatten().cast(self.type)
        except pa.ArrowException as error:
            if len(lists) == 1:
                raise Misfit(0, f"does not fit the type {self.type}") from error
            half = len(lists) // 2  # find the row
            self._cast(lists[:half])
            try:
                return self._cast(lists[half:])
            except Misfit as misfit:
                raise Misfit(half + misfit.row, str(misfit)) from error

    def _as_bytes(self, lists: pa.Array) -> pa.Array:
        """Strings as numbers. As in MindSpore, spaces pad them to the shape's last sizes, or to the row's longest."""
        rows = []
        for strings in lists.to_pylist():
            size = max(map(len, strings), default=0)
            if len(self.shape) > 1 and self.shape[0] == -1:
                size = max(size, math.prod(self.shape[1:]))
            rows.append(np.frombuffer(b"".join(string.ljust(size) for string in strings), self.type.to_pandas_dtype()))
        return pa.array(rows, pa.large_list(self.type))


def read_schema(path: Path) -> tuple[dict[str, Spec], int | None]:
    """The columns, and the most rows to read."""
    schema = read_json(path, "utf-8")
    try:
        columns = schema["columns"]
        named = columns if isinstance(columns, dict) else {column["name"]: column for column in columns}
        specs = {name: Spec.of({"rank": 1} | entry) for name, entry in named.items()}
        return specs, max(0, int(schema.get("numRows", 0))) or None
    except (KeyError, TypeError, ValueError, pa.ArrowException) as error:
        raise WorkbenchError(
            f"{path} is not a MindSpore schema ({type(error).__name__}: {error}); correct it"
        ) from error
