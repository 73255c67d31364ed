"""Which examples each rank gets at each step: a function of the seed and the epoch alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.errors import WorkbenchError, require_at_least
from workbench.settings import check_choice


@dataclass(frozen=True, kw_only=True)
class Order:
    files: np.ndarray  # each row's file
    batch_size: int
    seed: int | None
    shuffle: str
    rank: int
    world_size: int
    equal_rows: bool
    drop_remainder: bool
    steps_per_epoch: int | None

    def __post_init__(self) -> None:
        require_at_least(
            1, batch_size=self.batch_size, world_size=self.world_size, steps_per_epoch=self.steps_per_epoch
        )
        require_at_least(0, seed=self.seed, rank=self.rank)
        check_choice("shuffle", self.shuffle, ("rows", "files"))
        if self.rank >= self.world_size:
            raise WorkbenchError(f"rank must be below world_size {self.world_size}, got {self.rank}")
        if self.steps_per_epoch and not self.steps_per_pass:
            raise WorkbenchError(f"{len(self.files):,} rows fill no batch on rank {self.rank}; lower batch_size")

    @property
    def steps_per_pass(self) -> int:
        n_rows = len(range(0 if self.equal_rows else self.rank, len(self.files), self.world_size))
        return n_rows // self.batch_size if self.drop_remainder else -(-n_rows // self.batch_size)

    def __len__(self) -> int:
        return self.steps_per_epoch or self.steps_per_pass

    def epoch(self, number: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each batch's rows, and which of them are not repeats. Epochs are cut from pass after pass."""
        current, places, rows = -1, np.arange(0), np.arange(0)
        for step in range(number * len(self), (number + 1) * len(self)):
            pass_number, index = divmod(step, self.steps_per_pass)
            if pass_number != current:
                current, rows = pass_number, self._shuffled(pass_number)
                places = np.arange(
                    self.rank, len(rows) + (-len(rows) % self.world_size) * self.equal_rows, self.world_size
                )
            own = places[index * self.batch_size : (index + 1) * self.batch_size]
            yield rows[own % len(rows)], own < len(rows)

    def _shuffled(self, pass_number: int) -> np.ndarray:
        if self.seed is None:
            return np.arange(len(self.files))
        generator = np.random.default_rng([self.seed, pass_number])
        if self.shuffle == "rows":
            return generator.permutation(len(self.files))
        return generator.permutation(self.files.max() + 1)[self.files].argsort(kind="stable")
