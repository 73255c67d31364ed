"""Class labels, and seeded choices of rows that keep the classes in proportion."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from workbench.errors import WorkbenchError

SEPARATOR = ";"  # between the labels of a text that has several


def typed_labels(labels: Sequence[str]) -> np.ndarray:
    """Integers if every label is written as a plain integer; otherwise the labels as typed, so `007` stays `007`."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in set(labels)):
        return np.array([int(label) for label in labels], dtype=np.int64)
    return np.array(labels, dtype=object)


def class_names(labels: Iterable[object]) -> list[str]:
    """The distinct labels in their natural order, as strings."""
    return [str(label) for label in np.sort(typed_labels(list({str(label) for label in labels})))]


def label_lists(labels: np.ndarray, multi_label: bool) -> list[list[str]]:
    """Each document's class names."""
    return [list(filter(None, str(label).split(SEPARATOR))) if multi_label else [str(label)] for label in labels]


def check_valid_fraction(valid_fraction: float) -> None:
    if not 0 < valid_fraction < 1:
        raise WorkbenchError(f"valid_fraction must be between 0 and 1, got {valid_fraction}")


def stratified_folds(labels: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold. The rows are dealt out class by class, so folds differ by one row at most in each class."""
    _, classes = np.unique(labels, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), classes))
    return order.argsort() % n_folds


def stratified_choice(labels: np.ndarray, size: int, seed: int) -> np.ndarray:
    """`size` sorted row numbers. Every class gets one row before any gets a second, then its share of the rest."""
    generator = np.random.default_rng(seed)
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    order = np.lexsort((generator.random(len(labels)), classes))
    rank_in_class = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    quantile = rank_in_class / counts[classes[order]]
    return np.sort(order[np.lexsort((generator.random(len(labels)), quantile))[:size]])
