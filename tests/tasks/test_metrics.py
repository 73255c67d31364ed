import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import workbench as wb
from workbench.models.task_spec import TaskSpec
from workbench.tasks.scoring import task_of
from workbench.tasks.spans import answer_scores
from workbench.tasks.tagging import entity_scores


@pytest.mark.parametrize(
    ("found", "wanted", "expected"),
    [
        ("The Cat,", ["a  cat"], (1, 1)),
        ("cat cat dog", ["mouse", "cat bird"], (0, 0.4)),
        ("then", ["n"], (0, 0)),
        ("", [], (1, 1)),
        ("cat", [], (0, 0)),
        ("", ["cat"], (0, 0)),
        ("", [".", "cat"], (0, 0)),
    ],
)
def test_exact_match_and_f1_follow_squads_rules(found, wanted, expected):
    assert answer_scores(found, wanted) == pytest.approx(expected)


def test_an_entity_counts_only_with_its_type_and_both_ends():
    wanted = [["B-a", "I-a", "O", "B-b"], ["B-a", "B-a", "I-a"], ["O"]]
    found = [["I-a", "I-a", "O", "B-a"], ["B-a", "B-a", "I-b"], ["B-b"]]
    assert entity_scores(wanted, found) == pytest.approx(
        {"entity_precision": 2 / 6, "entity_recall": 2 / 4, "f1": 0.4, "n_entities": 4}
    )


def test_classification_and_regression_figures():
    rows, logits = wb.Examples.of({"label_ids": [0, 1, 1, 1, 0]}), torch.tensor([0.3, 2, -1, 4, -2])
    task = task_of(TaskSpec(name="classification", max_length=9, classes=["no", "yes"]))
    scores = task.scores(rows, task.reduce(torch.stack([0 * logits, logits], 1), {}).numpy())
    expected = [
        measure(rows["label_ids"], logits > 0)
        for measure in (metrics.accuracy_score, metrics.f1_score, metrics.matthews_corrcoef)
    ]
    assert [scores[name] for name in ("accuracy", "f1", "matthews")] == expected
    scores = task_of(TaskSpec(name="regression", max_length=9)).scores(
        wb.Examples.of({"label_ids": [1.0, 2, 3]}), [1, 2, 30]
    )
    assert scores == pytest.approx({"pearson": np.corrcoef([1, 2, 3], [1, 2, 30])[0, 1], "spearman": 1, "mse": 243})


@given(seed=st.integers(0, 99), length=st.integers(3, 50))
def test_the_best_span_is_that_of_a_search_over_all_of_them(seed, length):
    logits = torch.randn(1, length, 2, generator=torch.Generator().manual_seed(seed)).double()
    batch = {"token_starts": torch.tensor([[-1, *range(length - 2), -1]])}
    spans = [(start, end) for start in range(1, length - 1) for end in range(start, min(start + 30, length - 1))]
    best = max(spans, key=lambda span: logits[0, span[0], 0] + logits[0, span[1], 1])
    assert tuple(task_of(TaskSpec(name="span", max_length=9)).reduce(logits, batch)[0, :2].tolist()) == best
