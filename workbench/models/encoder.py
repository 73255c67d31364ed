"""Encoders: what a model asks of one, and the AWD encoder. The recurrent state is passed in and returned."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from workbench.corpus.vocab import PAD_ID
from workbench.models.layers import Layer, State
from workbench.models.settings import Dropouts, Shape


def detached(state: State) -> State:
    return tuple(part.detach() for part in state)


def rows_of(state: State, rows: Tensor | slice) -> State:
    return tuple(part[rows] for part in state)


def gather_rows(matrix: Tensor, ids: Tensor, without_gradient: int | None = None) -> Tensor:
    """`matrix[ids]`. Once the matrix has a dense gradient, the rows' gradients are added straight into it.

    Otherwise each step would allocate, clear and add a matrix of the vocabulary's size, which on a CPU costs more
    than the LSTM.
    """
    has_buffer = matrix.is_cpu and matrix.is_leaf and matrix.grad is not None
    return functional.embedding(ids, matrix, without_gradient, sparse=has_buffer)


def _mask(like: Tensor, shape: tuple[int, ...], rate: float) -> Tensor:
    return like.new_empty(shape).bernoulli_(1 - rate).div_(1 - rate)


class LockedDropout(nn.Module):
    """Dropout with one mask for all the time steps."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:  # [batch, time, size]
        if not self.training or not self.rate:
            return values
        return values * _mask(values, (values.shape[0], 1, values.shape[2]), self.rate)


class WordEmbedding(nn.Embedding):
    """An embedding that drops whole words. Only the batch's rows are scaled, never the whole matrix."""

    def __init__(self, vocab_size: int, size: int, rate: float) -> None:
        super().__init__(vocab_size, size, PAD_ID, _weight=torch.empty(vocab_size, size).uniform_(-0.1, 0.1))
        self.rate = rate

    def forward(self, ids: Tensor) -> Tensor:
        vectors = gather_rows(self.weight, ids, self.padding_idx)
        if not self.training or not self.rate:
            return vectors
        return vectors * _mask(vectors, (self.num_embeddings, 1), self.rate)[ids]


class Encoder(nn.Module):
    """Subclass this to plug in a whole encoder. It has `self.embedding`, whose matrix the decoder shares.

    `forward(ids, state)` maps `[batch, time]` to `[batch, time, shape.embedding]`, and returns that with the next
    state. A state is a tuple of tensors of fixed shapes, each with a row per text. `check_encoder` tests the rest.
    """

    def __init__(self, vocab_size: int, shape: Shape, dropouts: Dropouts) -> None:
        super().__init__()
        self.shape = shape
        self.dropouts = dropouts
        self.embedding = WordEmbedding(vocab_size, shape.embedding, dropouts.embedding)

    def initial_state(self, batch_size: int) -> State:
        """The state before any text, on the embedding's device."""
        return ()

    def parameter_groups(self) -> list[list[nn.Parameter]]:
        """All parameters but the embedding, in the groups that are frozen together, from the bottom up."""
        return [[parameter for parameter in self.parameters() if parameter is not self.embedding.weight]]


class AWDEncoder(Encoder):
    """A stack of recurrent layers, with dropout on words, on inputs, on weights and between the layers."""

    def __init__(self, vocab_size: int, shape: Shape, dropouts: Dropouts, layer: type[Layer]) -> None:
        super().__init__(vocab_size, shape, dropouts)
        self.input_dropout = LockedDropout(dropouts.input)
        self.hidden_dropout = LockedDropout(dropouts.hidden)
        # The last layer is as wide as the embedding, so that the decoder can share that matrix.
        sizes = pairwise([shape.embedding, *[shape.hidden] * (shape.layers - 1), shape.embedding])
        self._stack = [layer.at_depth(depth, *pair) for depth, pair in enumerate(sizes)]
        self.layers = nn.ModuleList(self._stack)

    def initial_state(self, batch_size: int) -> State:
        sizes = [size for layer in self._stack for size in layer.state_sizes]
        return tuple(self.embedding.weight.new_zeros(batch_size, size) for size in sizes)

    def parameter_groups(self) -> list[list[nn.Parameter]]:
        return [list(layer.parameters()) for layer in self.layers]

    def forward(self, ids: Tensor, state: State) -> tuple[Tensor, State]:
        outputs = self.input_dropout(self.embedding(ids))
        next_state: list[Tensor] = []
        for depth, layer in enumerate(self._stack):
            inputs = self.hidden_dropout(outputs) if depth else outputs
            own = tuple(state[len(next_state) :][: len(layer.state_sizes)])
            if self.training and self.dropouts.weight:
                names, rate = layer.dropped_weights(), self.dropouts.weight
                dropped = {name: functional.dropout(layer.get_parameter(name), rate) for name in names}
                outputs, own = functional_call(layer, dropped, (inputs, own))
            else:
                outputs, own = layer(inputs, own)
            next_state += own
        return outputs, tuple(next_state)
