"""Task examples in columns, raw or encoded, whichever file they came from."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.corpus.corpus import Corpus
from workbench.corpus.labels import check_valid_fraction, class_names, stratified_choice
from workbench.corpus.ragged import Ragged, offsets_of
from workbench.corpus.summary import Summary
from workbench.errors import WorkbenchError, require_at_least

_TOKENS = ("input_ids", "input_mask", "segment_ids")
COLUMN_SETS = {
    **dict.fromkeys(["classification", "regression", "tagging", "task_distillation"], (*_TOKENS, "label_ids")),
    "squad_training": (*_TOKENS, "start_positions", "end_positions", "unique_ids", "is_impossible"),
    "squad_prediction": (*_TOKENS, "unique_ids"),
    "general_distillation": _TOKENS,
    "pretraining": (*_TOKENS, "next_sentence_labels", "masked_lm_positions", "masked_lm_ids", "masked_lm_weights"),
}
_BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Examples:
    """`rows[0]` is a dict, `rows["input_ids"]` a column, and `rows[:10]` or `rows[indices]` some of the rows.

    Encoded examples keep their `raw` ones: a row came from `raw[row["example_index"]]`.
    """

    table: pa.Table  # memory-mapped where it comes from the cache
    name: str
    task: str | None = None  # classification, regression, choice, tagging, span or pretraining
    classes: list[str] | None = None
    pad_id: int = 0
    raw: "Examples | None" = None
    facts: Mapping[str, int] = field(default_factory=dict)  # counts from reading or encoding
    file_ends: Sequence[int] = ()  # the row of the table at which each file ends
    chosen: np.ndarray | None = None  # the table's rows, if not all of them

    @staticmethod
    def of(source: "Examples | Corpus | Mapping[str, Any]") -> "Examples":
        """A corpus's texts and labels as classification examples, or a dict of columns as they are."""
        if isinstance(source, Examples):
            return source
        if not isinstance(source, Corpus):
            return Examples(
                table=pa.table({name: _as_arrow(values) for name, values in source.items()}), name="columns"
            )
        if source.multi_label:
            raise WorkbenchError(f"{source.name} has several labels a text; train on it with classifier_learner")
        columns, classes = {"text": source.texts}, None
        if source.labels is not None and source.is_labelled is not None and source.is_labelled.any():
            columns["label"] = pa.array(source.labels.astype(str), pa.large_string(), mask=~source.is_labelled)
            classes = class_names(source.labels[source.is_labelled])
        if source.is_valid is not None:
            columns["is_valid"] = pa.array(source.is_valid)
        return Examples(table=pa.table(columns), name=source.name, task="classification", classes=classes)

    @property
    def columns(self) -> list[str]:
        return self.table.column_names

    @property
    def has_labels(self) -> bool:
        """Whether these raw examples come with their task's answers."""
        return not {"label", "tags", "answers"}.isdisjoint(self.columns)

    @cached_property
    def positions(self) -> np.ndarray:
        """Where each row is in `table`."""
        return np.arange(len(self.table)) if self.chosen is None else self.chosen

    def __len__(self) -> int:
        return len(self.table if self.chosen is None else self.chosen)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return as_numpy(self.column(index))
        if isinstance(index, int | np.integer):
            index = range(len(self))[index]
            row = self.table.slice(index if self.chosen is None else self.chosen[index], 1)
            return {name: as_numpy(row[name].combine_chunks())[0] for name in self.columns}
        try:
            return replace(self, chosen=self.positions[index], facts={})
        except IndexError as error:
            raise WorkbenchError(f"{self.name} has {len(self):,} rows; choose them by numbers below that") from error

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for block in self.blocks():
            yield from (
                dict(zip(self.columns, row, strict=True)) for row in zip(*map(as_numpy, block.columns), strict=True)
            )

    def __repr__(self) -> str:
        counts = "".join(f", {count:,} {name.replace('_', ' ')}" for name, count in self.facts.items())
        return f"Examples({self.name!r}: {len(self):,} rows{counts}; {', '.join(self.columns)})"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def column(self, name: str) -> pa.Array:
        """One column of the chosen rows, as an Arrow array."""
        own = self.select([name])
        return own.table[name].combine_chunks() if own.chosen is None else own.gather(own.chosen)[name]

    def blocks(self) -> Iterator[pa.RecordBatch]:
        """The rows in order, a few thousand at a time."""
        positions = self.positions
        return (self.gather(positions[start : start + _BLOCK_ROWS]) for start in range(0, len(self), _BLOCK_ROWS))

    def gather(self, positions: np.ndarray) -> pa.RecordBatch:
        """These rows of `table`. Arrow's own `take` would first copy the whole table into one piece."""
        batches, starts = self._batches
        owners = np.searchsorted(starts, positions, side="right") - 1
        order = owners.argsort(kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else []
        parts = [batches[owners[group[0]]].take(positions[group] - starts[owners[group[0]]]) for group in groups]
        if len(parts) < 2:
            return parts[0] if parts else pa.RecordBatch.from_pylist([], self.table.schema)
        return pa.concat_batches(parts).take(order.argsort())

    @cached_property
    def _batches(self) -> tuple[list[pa.RecordBatch], np.ndarray]:
        batches = self.table.to_batches()
        return batches, offsets_of([len(batch) for batch in batches])

    def select(self, columns: str | Sequence[str] | None = None, rename: Mapping[str, str] | None = None) -> "Examples":
        """Some columns: a list, or the name of a set such as `squad_training`. `rename` maps these names to ours."""
        if isinstance(columns, str) and columns not in COLUMN_SETS:
            raise WorkbenchError(f"there is no column set {columns!r}; give a list, or one of {', '.join(COLUMN_SETS)}")
        sources = {name: name for name in self.columns if name not in (rename or {})}
        sources |= {new: old for old, new in (rename or {}).items()}
        wanted = COLUMN_SETS[columns] if isinstance(columns, str) else columns or list(sources)
        if missing := [sources.get(name, name) for name in wanted if sources.get(name) not in self.columns]:
            present = f"it has {', '.join(self.columns)}; map another name with rename"
            raise WorkbenchError(f"{self.name} has no column {', '.join(missing)}; {present}")
        table = pa.table({name: self.table[sources[name]] for name in wanted})
        if columns == "regression" and not pa.types.is_nested(table["label_ids"].type):
            table = table.set_column(len(wanted) - 1, "label_ids", pc.cast(table["label_ids"], pa.float32()))
        return replace(self, table=table)

    def strata(self) -> np.ndarray:
        """Each row's class as a number, or zeros where rows have no class."""
        label = next((name for name in ("label", "label_ids", "is_impossible") if name in self.columns), None)
        if label is None or pa.types.is_nested(kind := self.table[label].type) or pa.types.is_floating(kind):
            return np.zeros(len(self), np.int64)
        return self.column(label).dictionary_encode(null_encoding="encode").indices.to_numpy()

    def sample(self, size: int, seed: int = 0) -> "Examples":
        """A seeded choice of `size` rows, with the classes in proportion."""
        require_at_least(1, size=size)
        return self[stratified_choice(self.strata(), size, seed)]

    def split(self, valid_fraction: float = 0.1, seed: int = 0) -> tuple["Examples", "Examples"]:
        """Training and validation rows, as marked or else seeded and stratified. A passage's rows stay together."""
        check_valid_fraction(valid_fraction)
        if "is_valid" in self.columns and 0 < (marks := self["is_valid"]).sum() < len(self):
            return self[~marks], self[marks]
        key = next((name for name in ("passage", "context", "example_index") if name in self.columns), None)
        groups = np.arange(len(self)) if key is None else self.column(key).dictionary_encode().indices.to_numpy()
        _, firsts = np.unique(groups, return_index=True)
        if len(firsts) < 2:
            raise WorkbenchError(f"{self.name} has too few examples to hold any out for validation; add some")
        n_kept = min(len(firsts) - 1, max(1, round((1 - valid_fraction) * len(firsts))))
        is_kept = np.isin(groups, stratified_choice(self.strata()[firsts], n_kept, seed))
        return self[is_kept], self[~is_kept]

    @cached_property
    def digest(self) -> str:
        """Of the chosen rows' contents."""
        digest = hashlib.sha256(str(self.table.schema.remove_metadata()).encode())
        for block in self.blocks():
            digest.update(block.serialize())
        return digest.hexdigest()

    def summary(self) -> Summary:
        """The counts, each column's type and shape, and the class balance."""
        facts = Summary(name=self.name, **{"task": self.task} if self.task else {}, rows=len(self), **self.facts)
        facts["columns"] = {name: _described(self.table[name]) for name in self.columns}
        if self.classes and (label := next((name for name in ("label", "tags") if name in self.columns), None)):
            labels = self.column(label)
            counts = Counter((labels.flatten() if label == "tags" else labels).to_pylist())
            facts["classes"] = {name: counts[name] for name in self.classes}
        if "input_ids" in self.columns:
            ids = self.select(["input_ids"])
            blocks = ids.table.to_batches() if self.chosen is None else ids.blocks()
            sums = (pc.sum(pc.list_flatten(block[0], recursive=True)) for block in blocks)
            facts["sum_of_input_ids"] = sum(part.as_py() or 0 for part in sums)
        return facts


def as_numpy(column: pa.Array) -> np.ndarray:
    """An array with a row per example. Rows of different lengths come as an array of arrays."""
    if not pa.types.is_nested(column.type):
        return column.to_numpy(zero_copy_only=False)
    values, lengths = as_numpy(column.flatten()), pc.list_value_length(column).to_numpy()
    if len(set(lengths.tolist())) <= 1:
        return values.reshape(len(column), lengths.max(initial=0), *values.shape[1:])
    return np.fromiter(Ragged(values, offsets_of(lengths)), object, len(column))


def _as_arrow(values: Any) -> pa.Array:
    values = values.numpy() if hasattr(values, "numpy") else values
    if not isinstance(values, np.ndarray) or values.ndim == 1:
        return values if isinstance(values, pa.Array) else pa.array(values)
    return pa.LargeListArray.from_arrays(
        np.arange(len(values) + 1) * values.shape[1], _as_arrow(values.reshape(-1, *values.shape[2:]))
    )


def _described(column: pa.ChunkedArray) -> dict[str, str]:
    sizes = []
    while pa.types.is_nested(column.type):
        least, most = pc.min_max(pc.list_value_length(column)).as_py().values()
        sizes.append(str(least) if least == most else f"{least} to {most}")
        column = pc.list_flatten(column)
    return {"type": str(column.type).removeprefix("large_"), "shape": f"[{', '.join(sizes)}]"}
