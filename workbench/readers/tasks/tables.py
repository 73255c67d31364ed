"""Raw examples as a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from workbench.errors import WorkbenchError


def table_of(
    name: str, rows: Sequence[Mapping[str, Any]], types: Mapping[str, pa.DataType], *optional: str
) -> pa.Table:
    """A column that is `optional` is left out if no row has a value in it."""
    if not rows:
        raise WorkbenchError(f"{name} has no examples; check the path")
    try:
        table = pa.Table.from_pylist(rows, pa.schema(types))
    except (UnicodeError, OverflowError, pa.ArrowException) as error:
        raise WorkbenchError(
            f"{name} holds a value that is not what it should be ({error!s:.80}); correct it"
        ) from error
    return table.drop_columns([column for column in optional if table[column].null_count == len(table)])
