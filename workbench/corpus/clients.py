"""Sharing examples out among the clients of a federated experiment."""

import numpy as np

from workbench.corpus.corpus import Corpus
from workbench.corpus.examples import Examples
from workbench.corpus.labels import stratified_folds
from workbench.errors import WorkbenchError, require_at_least


def client_splits(
    examples: Examples | Corpus, n_clients: int, *, alpha: float | None = None, seed: int = 0
) -> list[Examples]:
    """Seeded, disjoint shares that hold every example between them. None is empty.

    By default they are even in size and in each class. With `alpha`, each class is shared out by a draw from a
    Dirichlet distribution: 0.1 gives most clients one or two classes, and 100 is nearly even.
    """
    examples = Examples.of(examples)
    require_at_least(1, n_clients=n_clients)
    require_at_least(0, seed=seed)
    if len(examples) < n_clients:
        raise WorkbenchError(f"{examples.name} has {len(examples):,} examples; ask for no more clients than that")
    if alpha is not None and not alpha > 0:
        raise WorkbenchError(f"alpha must be above 0, got {alpha}")
    strata = examples.strata()
    owners = stratified_folds(strata, n_clients, seed) if alpha is None else _skewed(strata, n_clients, alpha, seed)
    return [examples[rows] for rows in np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum()[:-1])]


def _skewed(strata: np.ndarray, n_clients: int, alpha: float, seed: int) -> np.ndarray:
    generator, owners = np.random.default_rng(seed), np.empty(len(strata), np.int64)
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        owners[rows] = generator.choice(n_clients, len(rows), p=generator.dirichlet([alpha] * n_clients))
    for empty in np.setdiff1d(np.arange(n_clients), owners):
        owners[generator.choice(np.flatnonzero(owners == np.bincount(owners).argmax()))] = empty
    return owners
