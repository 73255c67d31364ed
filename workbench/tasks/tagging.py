"""A label for each word, scored by whole entities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from torch import Tensor
from torch.nn import functional

from workbench.batching.example_batches import Batch
from workbench.corpus.examples import Examples
from workbench.corpus.vocab import IGNORED
from workbench.encoding.tags import word_tags
from workbench.errors import WorkbenchError
from workbench.tasks.task import Outputs, Task


class Tagging(Task):
    headline = "f1"
    single_values = ()

    def losses(self, logits: Tensor, *targets: Tensor, smoothing: float = 0.0) -> Tensor:
        losses = functional.cross_entropy(
            logits.float().transpose(1, 2), targets[0], label_smoothing=smoothing, reduction="none"
        )
        return losses.sum(1) / (targets[0] != IGNORED).sum(1).clamp(min=1)

    def activation(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def reduce(self, logits: Tensor, batch: Batch) -> Tensor:
        return logits.argmax(-1)

    def conform(self, rows: Examples, labels: bool) -> Examples:
        rows, n_classes = super().conform(rows, labels), len(self.spec.classes or ())
        if labels and (np.shape(rows[0]["label_ids"]) != rows[0]["input_ids"].shape or n_labels(rows) > n_classes):
            raise WorkbenchError(f"{rows.name} must have a label below {n_classes} for each token; check its label_ids")
        return rows

    def batch(self, rows: Examples, chosen: np.ndarray) -> Batch:
        batch = super().batch(rows, chosen)
        if "label_ids" in batch:  # BERT's own scripts give the padding the label 0
            batch["label_ids"].masked_fill_((batch["input_mask"] == 0) | (batch["label_ids"] < 0), IGNORED)
        return batch

    def scores(self, rows: Examples, outputs: Outputs) -> dict[str, Any]:
        """Without `B-` and `I-` in the classes' names there are no entities, and `f1` is the accuracy."""
        wanted, found = self._sentences(rows, rows["label_ids"]), self._sentences(rows, outputs)
        accuracy = float(np.mean(np.concatenate(wanted) == np.concatenate(found)))
        scores = {"f1": accuracy, "accuracy": accuracy, "n_words": sum(map(len, wanted))}
        has_entities = any(name.startswith(("B-", "I-")) for name in self.spec.classes or ())
        return scores | entity_scores(wanted, found) if has_entities else scores

    def baseline(self, train: Examples, rows: Examples) -> dict[str, Any]:
        classes = self.spec.classes or []
        tags, counts = np.unique(np.concatenate(self._sentences(train, train["label_ids"])), return_counts=True)
        usual = "O" if "O" in classes else tags[counts.argmax()]
        scores = self.scores(rows, [np.full(len(ids), classes.index(usual)) for ids in rows["input_ids"]])
        return {
            "baseline": "no entity" if usual == "O" else "majority class",
            "f1": scores["f1"],
            "accuracy": scores["accuracy"],
        }

    def predictions(self, rows: Examples, outputs: Outputs) -> dict[str, Any]:
        words = {"words": [each.tolist() for each in rows.raw["words"]]} if rows.raw else {}
        return words | {"tags": self._sentences(rows, outputs)}

    def _sentences(self, rows: Examples, labels: Any) -> list[list[str]]:
        return word_tags(rows, labels, self.spec.classes)


def n_labels(rows: Examples) -> int:
    """One more than the largest label in encoded rows."""
    return 1 + max(
        pc.max(pc.list_flatten(block[0]) if pa.types.is_nested(block[0].type) else block[0]).as_py() or 0
        for block in rows.select(["label_ids"]).blocks()
    )


def entity_scores(wanted: Sequence[Sequence[str]], found: Sequence[Sequence[str]]) -> dict[str, Any]:
    """CoNLL's scores: an entity is right only if its type and both its ends are."""
    true, predicted = _entities(wanted), _entities(found)
    n_right = len(true & predicted)
    return {
        "f1": 2 * n_right / max(1, len(true) + len(predicted)),
        "entity_precision": n_right / max(1, len(predicted)),
        "entity_recall": n_right / max(1, len(true)),
        "n_entities": len(true),
    }


def _entities(sentences: Sequence[Sequence[str]]) -> set[tuple[int, int, int, str]]:
    """As in CoNLL's script, an `I-` that continues nothing starts an entity. `S-` and `E-` end one."""
    entities = set()
    for number, tags in enumerate(sentences):
        start, before = 0, "O"
        for place, tag in enumerate([*tags, "O"]):
            if not (tag[:2] in ("I-", "E-") and before[:2] in ("B-", "I-") and tag[2:] == before[2:]):
                if before[1:2] == "-":
                    entities.add((number, start, place, before[2:]))
                start = place
            before = tag
    return entities
