"""A recurrent encoder's one-stream outputs, at the speed of a batch.

The stream is cut into lanes that run side by side, each from a cold state. Then each lane is restarted from the final
state of the lane before it, and rerun until its state meets the one recorded at the same place. From there on, what
was computed the first time stands. A lane that never meets its record has a new final state, so the next lane is
restarted again.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from workbench.batching.stream import cut_rows, on_device
from workbench.models.encoder import Encoder, rows_of
from workbench.models.layers import State

_TOLERANCE = 1e-5  # on every unit of the state, relative to its size or to 1
_MIN_SPACING = 32  # steps between two recorded states
_MAX_RECORDS = 64
_MIN_LANE, _MAX_LANE = 512, 4096
_CPU_LANES, _GPU_LANES = 32, 256


class Lanes:
    """Runs `inputs` `[lanes, time]`, in which each lane carries on from the one before, from the state `start`."""

    def __init__(self, encoder: Encoder, inputs: Tensor, start: State, bptt: int, keep_outputs: bool = True) -> None:
        self.encoder, self.inputs, self.bptt = encoder, inputs, bptt
        n_lanes, length = inputs.shape
        spacing = max(_MIN_SPACING, -(-length // _MAX_RECORDS)) if n_lanes > 1 else length
        self.edges = [*range(0, length, spacing), length]
        self.records = [encoder.initial_state(n_lanes) for _ in self.edges]  # the state at each edge
        self.outputs = (
            encoder.embedding.weight.new_empty(n_lanes, length, encoder.shape.embedding) if keep_outputs else None
        )
        self.forgets = True

        _assign(self.records[0], slice(1), start)
        self._run(torch.arange(n_lanes, device=inputs.device), is_first_pass=True)
        n_before = 2 * n_lanes
        while start and len(stale := self._stale_lanes()):
            # Rerunning all at once pays only while most lanes settle. Otherwise go in order, at the one-stream cost.
            self.forgets &= len(stale) <= 0.75 * n_before or len(stale) == 1
            n_before = len(stale)
            lanes = stale if self.forgets else stale[:1]
            _assign(self.records[0], lanes, rows_of(self.records[-1], lanes - 1))
            self._run(lanes)

    @property
    def starts(self) -> State:
        """Each lane's true first state."""
        return self.records[0]

    @property
    def end(self) -> State:
        return rows_of(self.records[-1], slice(-1, None))

    def _stale_lanes(self) -> Tensor:
        """The lanes that did not start where the one before them ends."""
        return _differs(rows_of(self.starts, slice(1, None)), rows_of(self.records[-1], slice(-1))).nonzero()[:, 0] + 1

    def _run(self, lanes: Tensor, is_first_pass: bool = False) -> None:
        state = rows_of(self.starts, lanes)
        for begin, end, record in zip(self.edges, self.edges[1:], self.records[1:], strict=False):
            for step in range(begin, end, self.bptt):
                columns = slice(step, min(step + self.bptt, end))
                outputs, state = self.encoder(self.inputs[lanes, columns], state)
                if self.outputs is not None:
                    self.outputs[lanes, columns] = outputs
            if not is_first_pass:
                is_apart = _differs(state, rows_of(record, lanes))
                lanes, state = lanes[is_apart], rows_of(state, is_apart)
                if not len(lanes):
                    return
            _assign(record, lanes, state)


def exact_outputs(
    encoder: Encoder, stream: np.ndarray, bptt: int, n_lanes: int | None = None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Outputs `[n, size]` and their targets `[n]`, in text order, in parts of bounded size."""
    state = encoder.initial_state(1)
    device = encoder.embedding.weight.device
    most_lanes = n_lanes or (_GPU_LANES if device.type == "cuda" else _CPU_LANES)
    position = 0
    while remaining := len(stream) - 1 - position:
        count = min(most_lanes, remaining if n_lanes else max(1, remaining // _MIN_LANE))
        # Equal rounds, so that the last is not left with short lanes. Only the last has padding.
        n_rounds = -(-remaining // (count * _MAX_LANE))
        n_targets = min(remaining, count * -(-remaining // (count * n_rounds)))
        inputs, targets = cut_rows(on_device(stream[position : position + n_targets + 1], device), count)
        lanes = Lanes(encoder, inputs, state, bptt)
        assert lanes.outputs is not None
        yield lanes.outputs.flatten(0, 1)[:n_targets], targets.flatten()[:n_targets]
        state, position = lanes.end, position + n_targets
        if not lanes.forgets:
            most_lanes = 1
        del lanes  # before the next round allocates its own


def _differs(first: State, second: State) -> Tensor:
    """For each row, whether two states are apart. A diverged model's NaNs count as equal, or the search never ends."""
    one, other = (torch.cat([part.unsqueeze(1).flatten(1) for part in state], dim=1) for state in (first, second))
    return ~torch.isclose(one, other, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True).all(dim=1)


def _assign(state: State, rows: Tensor | slice, values: State) -> None:
    for part, value in zip(state, values, strict=True):
        part[rows] = value
