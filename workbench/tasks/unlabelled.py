"""Tasks that need only text: BERT's pretraining, general distillation, and a causal model's fine-tuning."""

from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor
from torch.nn import functional

from workbench.batching.blocks import blocks, tokenize_batches
from workbench.batching.example_batches import Batch
from workbench.corpus.examples import Examples
from workbench.corpus.vocab import IGNORED
from workbench.encoding.encode import encode, masked_examples
from workbench.encoding.masked import is_from_table
from workbench.encoding.pieces import HuggingFacePieces, Pieces
from workbench.errors import WorkbenchError
from workbench.evaluation.score import exp
from workbench.models.loss import LanguageLoss
from workbench.tasks.task import Outputs, Task

_MOST_COPIES, _ENOUGH_BYTES = 5, 10**7


class Pretraining(Task):
    """Masked words and, if the model has a head for it, the next sentence."""

    headline = "perplexity"
    inputs = (*Task.inputs, "masked_lm_positions")
    targets = ("masked_lm_ids", "masked_lm_weights", "next_sentence_labels")
    single_values = ("next_sentence_labels",)

    def encode(self, raw: Examples, pieces: Pieces, labels: bool) -> Examples:
        """A small text is gone over several times, with other pairs and masks, so that they are not learnt by heart."""
        n_bytes = pc.sum(pc.binary_length(raw.column("text"))).as_py() or 1
        copies, length = min(_MOST_COPIES, max(1, _ENOUGH_BYTES // n_bytes)), self.spec.max_length
        return masked_examples(raw, pieces, length, max_predictions=-(-length * 5 // 32), copies=copies)

    def losses(self, logits: Any, *targets: Tensor, smoothing: float = 0.0) -> Tensor:
        (words, sentences), (ids, weights, is_random) = logits, targets
        losses = _word_losses(words, ids, weights, smoothing) / weights.sum(1).clamp(min=1)
        return (
            losses + functional.cross_entropy(sentences.float(), is_random, reduction="none")
            if sentences.numel()
            else losses
        )

    def reduce(self, logits: Any, batch: Batch) -> Tensor:
        """The summed loss, the words, the right words, and whether the sentence is right."""
        (words, sentences), (ids, weights, is_random) = (
            logits,
            (batch[name].to(logits[0].device) for name in self.targets),
        )
        is_right = sentences.argmax(1) == is_random if sentences.numel() else torch.full_like(weights[:, 0], torch.nan)
        parts = [
            _word_losses(words, ids, weights),
            weights.sum(1),
            ((words.argmax(2) == ids) * weights).sum(1),
            is_right,
        ]
        return torch.stack([part.double() for part in parts], dim=1)

    def scores(self, rows: Examples, outputs: Outputs) -> dict[str, Any]:
        loss, n_words, n_right, n_sentences = np.sum(outputs, axis=0).tolist()
        scores = _perplexity(loss, n_words) | {"accuracy": n_right / max(1, n_words)}
        return scores if np.isnan(n_sentences) else scores | {"next_sentence_accuracy": n_sentences / len(rows)}

    def baseline(self, train: Examples, rows: Examples) -> dict[str, Any]:
        known, wanted = (part["masked_lm_ids"][part["masked_lm_weights"] > 0] for part in (train, rows))
        counts = np.bincount(known, minlength=wanted.max() + 1) + 0.1
        loss, is_random = -np.log(counts[wanted] / counts.sum()).sum(), rows["next_sentence_labels"].mean()
        accuracies = {
            "accuracy": float((wanted == counts.argmax()).mean()),
            "next_sentence_accuracy": float(max(is_random, 1 - is_random)),
        }
        return {"baseline": "unigram", "perplexity": exp(loss / len(wanted)), **accuracies}


class Distillation(Task):
    """The model gives each row's distance from its teacher, so the targets only say which rows there are."""

    headline = "distance"
    targets = ("input_mask",)

    def encode(self, raw: Examples, pieces: Pieces, labels: bool) -> Examples:
        return encode(raw, pieces, self.spec.max_length, pad=False, pretraining=True)

    def losses(self, logits: Tensor, *targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return logits

    def scores(self, rows: Examples, outputs: Outputs) -> dict[str, Any]:
        if np.ndim(outputs[0]):
            raise WorkbenchError("a student is scored beside its teacher only; train it for a task, and score that")
        return {"distance": float(np.mean(outputs, dtype=np.float64))}

    def baseline(self, train: Examples, rows: Examples) -> dict[str, Any]:
        return {}


class Causal(Task):
    """Blocks in which every token after the first is a target once. Lines keep their ends; rows get the end token."""

    headline = "perplexity"
    single_values = ()
    max_length = 512

    def encode(self, raw: Examples, pieces: Pieces, labels: bool) -> Examples:
        assert isinstance(pieces, HuggingFacePieces)
        size, is_table = self.spec.max_length, is_from_table(raw)
        texts = [text if is_table else f"{text}\n" for text in raw.column("text").to_pylist()]
        encoded = tokenize_batches(texts, pieces.tokenizer, add_eos=is_table)
        rows = [ids for block in blocks(encoded, size + 1, size) if len(ids := block["input_ids"].astype(np.int32)) > 1]
        if not rows:
            raise WorkbenchError(f"{raw.name} has fewer than 2 tokens; give more text")
        columns = {"input_ids": [ids[:-1] for ids in rows], "label_ids": [ids[1:] for ids in rows]}
        columns |= {
            name: [np.full(len(ids) - 1, value, np.int8) for ids in rows]
            for name, value in [("input_mask", 1), ("segment_ids", 0)]
        }
        return Examples.of(columns)

    def losses(self, logits: Tensor, *targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return LanguageLoss(smoothing=smoothing)(logits, targets[0]).expand(len(targets[0]))  # fused over the batch

    def reduce(self, logits: Tensor, batch: Batch) -> Tensor:
        targets = batch["label_ids"].to(logits.device)
        counts = (targets != IGNORED).sum(1).double()
        return torch.stack([self.losses(logits, targets) * counts, counts], dim=1)

    def scores(self, rows: Examples, outputs: Outputs) -> dict[str, Any]:
        return _perplexity(*np.sum(outputs, axis=0).tolist())

    def baseline(self, train: Examples, rows: Examples) -> dict[str, Any]:
        return {}


def _word_losses(logits: Tensor, ids: Tensor, weights: Tensor, smoothing: float = 0.0) -> Tensor:
    losses = functional.cross_entropy(
        logits.float().flatten(0, 1), ids.flatten(), label_smoothing=smoothing, reduction="none"
    )
    return (losses.view_as(weights) * weights).sum(1)


def _perplexity(total_loss: float, n_targets: float) -> dict[str, Any]:
    loss = total_loss / max(1, n_targets)
    return {"loss": loss, "perplexity": exp(loss), "n_targets": int(n_targets)}
