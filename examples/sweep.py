"""Two learning rates, two seeds each: python examples/sweep.py CORPUS OUT [PRESET]. Run it again to resume."""

import sys
from itertools import product
from pathlib import Path

import workbench as wb


def main(corpus: str, out: str, preset: str = "small") -> None:
    splits = wb.read_splits(corpus)
    for lr, seed in product([1e-2, 3e-2], [0, 1]):
        output = wb.Output(Path(out, f"lr-{lr}-seed-{seed}"), resume=True)
        wb.pretrain(
            splits.train, splits.valid, output, wb.Pretraining(preset=preset, lr=lr, seed=seed), test=splits.test
        )
    print(wb.report(out).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
