"""Span extraction, with SQuAD's exact match and F1."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from workbench.batching.example_batches import Batch
from workbench.corpus.examples import Examples
from workbench.tasks.task import Outputs, Task

_LONGEST_ANSWER = 30  # tokens
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Spans(Task):
    headline = "f1"
    targets = single_values = ("start_positions", "end_positions")
    max_length = 384

    def losses(self, logits: Tensor, *targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return functional.cross_entropy(logits.float(), torch.stack(targets, dim=1), reduction="none").mean(1)

    def activation(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def reduce(self, logits: Tensor, batch: Batch) -> Tensor:
        """Each window's best span within the paragraph: its first and last token, its score, and that of no answer."""
        is_inside = _is_in_paragraph(batch)
        starts, ends = logits.double().masked_fill(~is_inside.to(logits.device)[:, :, None], -torch.inf).unbind(2)
        ends = functional.pad(ends, (0, _LONGEST_ANSWER - 1), value=-torch.inf).unfold(1, _LONGEST_ANSWER, 1)
        scores, best = (starts[:, :, None] + ends).flatten(1).max(1)
        first = best // _LONGEST_ANSWER
        return torch.stack([first, first + best % _LONGEST_ANSWER, scores, logits[:, 0].double().sum(1)], dim=1)

    def scores(self, rows: Examples, outputs: Outputs) -> dict[str, Any]:
        """Without the raw questions, as from a record file, each window counts alone and tokens stand for words."""
        found = [words for words, _ in self._answers(rows, outputs)]
        if rows.raw is None:
            spans = zip(rows["input_ids"], rows["start_positions"], rows["end_positions"], strict=True)
            wanted = [[_as_words(ids[start : end + 1])] if end else [] for ids, start, end in spans]
        else:
            wanted = rows.raw[np.unique(rows["example_index"])].column("answers").to_pylist()
        figures = np.array([answer_scores(*pair) for pair in zip(found, wanted, strict=True)])
        scores = {
            "exact_match": float(figures[:, 0].mean()),
            "f1": float(figures[:, 1].mean()),
            "n_questions": len(found),
        }
        has_answer = np.array([bool(answers) for answers in wanted])
        if 0 < has_answer.sum() < len(found):
            scores |= {
                "has_answer_f1": float(figures[has_answer, 1].mean()),
                "no_answer_f1": float(figures[~has_answer, 1].mean()),
            }
        return scores

    def baseline(self, train: Examples, rows: Examples) -> dict[str, Any]:
        """No answer, or where every question has one, a span of three tokens at a random place."""
        generator, outputs = np.random.default_rng(0), []
        for row in rows:
            places = np.flatnonzero(_is_in_paragraph(row))
            first = generator.choice(places) if len(places) else 0
            outputs.append(np.array([first, min(first + 2, places.max(initial=0)), generator.random(), 2]))
        scores = self.scores(rows, outputs)
        name = "no answer" if self._may_abstain(rows) else "chance"
        return {"baseline": name, "exact_match": scores["exact_match"], "f1": scores["f1"]}

    def predictions(self, rows: Examples, outputs: Outputs) -> dict[str, Any]:
        answers, margins = zip(*self._answers(rows, outputs), strict=True)
        ids = {} if rows.raw is None else {"id": rows.raw["id"][np.unique(rows["example_index"])]}
        return ids | {"answer" if ids else "answer_ids": answers, "margin_over_no_answer": margins}

    def _may_abstain(self, rows: Examples) -> bool:
        return has_impossible(rows) if self.spec.no_answer is None else self.spec.no_answer

    def _answers(self, rows: Examples, outputs: Outputs) -> list[tuple[str, float]]:
        """Each question's best span over its windows, and how far it outscores the weakest claim of no answer."""
        table, may_abstain = np.stack(outputs), self._may_abstain(rows)
        owners = np.arange(len(rows)) if rows.raw is None else rows["example_index"]
        order = np.lexsort((-table[:, 2], owners))
        _, firsts = np.unique(owners[order], return_index=True)
        margins = table[order[firsts], 2] - np.minimum.reduceat(table[order, 3], firsts)
        contexts = None if rows.raw is None else rows.raw["context"]
        answers = []
        for row, (first, last), margin in zip(
            rows[order[firsts]], table[order[firsts], :2].astype(int), margins, strict=True
        ):
            if margin == -np.inf or (may_abstain and margin < 0):
                text = ""
            elif contexts is None:
                text = _as_words(row["input_ids"][first : last + 1])
            else:
                text = contexts[row["example_index"]][row["token_starts"][first] : row["token_ends"][last]].strip()
            answers.append((text, float(margin)))
        return answers


def has_impossible(rows: Examples) -> bool:
    source = rows.raw or rows
    return "is_impossible" in source.columns and bool(source["is_impossible"].any())


def answer_scores(found: str, wanted: Sequence[str]) -> tuple[float, float]:
    """Exact match and F1 against the closest answer, without case, punctuation or articles."""
    own, answers = _words(found), [words for answer in wanted if (words := _words(answer))] or [[]]

    def f1(answer: list[str]) -> float:
        return 2 * (Counter(own) & Counter(answer)).total() / (len(own) + len(answer)) if own or answer else 1.0

    return float(own in answers), max(map(f1, answers))


def _is_in_paragraph(columns: Batch) -> Any:
    """For each token of a row or a batch. A record file has only the segments to go by."""
    if "token_starts" in columns:
        return columns["token_starts"] >= 0
    return columns["segment_ids"] * columns["input_mask"] > 0


def _words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _as_words(ids: np.ndarray) -> str:
    return " ".join(map(str, ids))
