"""A GRU beside the LSTM at an equal number of parameters: python examples/custom_encoder.py CORPUS OUT [PRESET]."""

import sys
from pathlib import Path

from torch import Tensor, nn

import workbench as wb


class GRU(wb.Layer):
    def __init__(self, input_size: int, size: int) -> None:
        super().__init__(input_size, size)
        self.gru = nn.GRU(input_size, size, batch_first=True)

    def forward(self, inputs: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
        outputs, hidden = self.gru(inputs, state[0][None])
        return outputs, (hidden[0],)


def main(corpus: str, out: str, preset: str = "small") -> None:
    splits = wb.read_splits(corpus)

    def train(name: str, settings: wb.Pretraining) -> None:
        wb.pretrain(splits.train, splits.valid, wb.Output(Path(out, name), resume=True), settings, test=splits.test)

    train("lstm", wb.Pretraining(preset=preset))
    budget = wb.read_record(Path(out, "lstm"))["parameters"]
    shape = wb.shape_for_budget(budget, len(wb.Vocab.build(splits.train)), preset, encoder=GRU)
    train("gru", wb.Pretraining(preset=preset, encoder=GRU, hidden=shape.hidden))
    print(wb.report(out).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
