"""What a task adds to the one way of training and scoring."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow.compute as pc
from torch import Tensor

from workbench.batching.example_batches import Batch, as_tensors
from workbench.corpus.examples import Examples
from workbench.encoding.encode import encode
from workbench.encoding.pieces import Pieces
from workbench.errors import WorkbenchError
from workbench.models.task_spec import TaskSpec

Outputs = Sequence[np.ndarray]  # what `reduce` keeps of each row


@dataclass(frozen=True)
class Task(ABC):
    spec: TaskSpec
    headline: ClassVar[str]  # the figure that a learner shows
    inputs: ClassVar[tuple[str, ...]] = ("input_ids", "input_mask", "segment_ids")
    targets: ClassVar[tuple[str, ...]] = ("label_ids",)
    single_values: ClassVar[tuple[str, ...]] = ("label_ids",)  # a schema may have made lists of them
    max_length: ClassVar[int] = 128

    @abstractmethod
    def losses(self, logits: Any, *targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """One for each row, so that a batch's mean does not depend on how the ranks share it."""

    @abstractmethod
    def scores(self, rows: Examples, outputs: Outputs) -> dict[str, Any]: ...

    @abstractmethod
    def baseline(self, train: Examples, rows: Examples) -> dict[str, Any]:
        """The scores on `rows` of the best answer that ignores the text. `baseline` names it."""

    def predictions(self, rows: Examples, outputs: Outputs) -> dict[str, Any]:
        """Columns with a value for each raw example."""
        raise WorkbenchError(f"a {self.spec.name} model has nothing to predict; train it for a task first")

    def reduce(self, logits: Any, batch: Batch) -> Tensor:
        return logits

    def activation(self, logits: Any) -> Any:
        return logits

    def encode(self, raw: Examples, pieces: Pieces, labels: bool) -> Examples:
        return encode(raw, pieces, self.spec.max_length, pad=False, classes=self.classes_as_in(raw), labels=labels)

    def conform(self, rows: Examples, labels: bool) -> Examples:
        """Encoded rows, perhaps from a record file, with this task's columns in this task's shapes."""
        rows.select([*self.inputs, *self.targets * labels])
        table = rows.table
        for name in set(self.single_values) & set(rows.columns):
            values = pc.list_flatten(table[name]) if hasattr(table[name].type, "value_type") else table[name]
            if len(values) != len(table):
                raise WorkbenchError(f"{rows.name} has several values of {name} a row, unlike {self.spec.name} data")
            table = table.set_column(rows.columns.index(name), name, values)
        return replace(rows, table=table)

    def batch(self, rows: Examples, chosen: np.ndarray) -> Batch:
        return as_tensors(rows.gather(rows.positions[chosen]), rows.pad_id, trim=True)

    def classes_as_in(self, raw: Examples) -> list[str] | None:
        """The model's classes as `raw` spells them: by name, in any case, or else by number."""
        own, found = self.spec.classes, raw.classes or []
        if own is None or set(found) <= set(own):
            return own
        spellings, numbers = {name.casefold(): name for name in found}, [str(index) for index in range(len(own))]
        if set(found) <= set(numbers) and not any(name.lstrip("-").isdecimal() for name in own):
            return numbers
        return [spellings.get(name.casefold(), name) for name in own]
