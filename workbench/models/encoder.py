"""The AWD-LSTM encoder. Its recurrent state is passed in and returned."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.corpus.vocab import PAD_ID
from workbench.models.settings import Dropouts, Shape

State = tuple[Tensor, ...]  # each [batch, size]

_CPU_PIECE_TOKENS = 1792  # oneDNN is fastest when a call's workspace fits the processor's cache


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


class WeightDropLSTM(nn.Module):
    """One LSTM layer whose hidden-to-hidden matrix, `weight`, gets a new dropout mask on each call."""

    def __init__(self, input_size: int, size: int, rate: float) -> None:
        super().__init__()
        self.size = size
        self.rate = rate
        self.input_weight = nn.Parameter(torch.empty(4 * size, input_size))
        self.weight = nn.Parameter(torch.empty(4 * size, size))
        self.input_bias = nn.Parameter(torch.empty(4 * size))
        self.bias = nn.Parameter(torch.empty(4 * size))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(size**-0.5), size**-0.5)

    def forward(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        device = inputs.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else self.weight.dtype
        dropped = functional.dropout(self.weight, self.rate, self.training)
        weights = [part.to(dtype) for part in (self.input_weight, dropped, self.input_bias, self.bias)]
        if inputs.is_cuda:  # cuDNN wants one buffer, in this order
            flat = torch.cat([part.flatten() for part in weights]).split([part.numel() for part in weights])
            weights = [piece.view_as(part) for piece, part in zip(flat, weights, strict=True)]
        carried = [part[None].to(dtype).contiguous() for part in state]
        n_rows, length = inputs.shape[:2]
        is_long = inputs.is_cpu and n_rows * length > 2 * _CPU_PIECE_TOKENS
        pieces = []
        with torch.autocast(device, enabled=False):
            for piece in inputs.to(dtype).split(-(-_CPU_PIECE_TOKENS // n_rows) if is_long else length, dim=1):
                outputs, *carried = torch.lstm(
                    piece,
                    carried,
                    weights,
                    has_biases=True,
                    num_layers=1,
                    dropout=0.0,
                    train=torch.is_grad_enabled(),  # not `self.training`: cuDNN refuses a backward pass without it
                    bidirectional=False,
                    batch_first=True,
                )
                pieces.append(outputs)
        return torch.cat(pieces, dim=1) if is_long else pieces[0], tuple(part[0] for part in carried)


class Encoder(nn.Module):
    """Ids `[batch, time]` and a state, to outputs `[batch, time, embedding]` and the next state."""

    def __init__(self, vocab_size: int, shape: Shape, dropouts: Dropouts) -> None:
        super().__init__()
        self.shape = shape
        self.dropouts = dropouts
        self.embedding = WordEmbedding(vocab_size, shape.embedding, dropouts.embedding)
        self.input_dropout = LockedDropout(dropouts.input)
        self.hidden_dropout = LockedDropout(dropouts.hidden)
        # The last layer is as wide as the embedding, so that the decoder can share that matrix.
        self.sizes = [*[shape.hidden] * (shape.layers - 1), shape.embedding]
        pairs = pairwise([shape.embedding, *self.sizes])
        self.layers = nn.ModuleList(WeightDropLSTM(before, size, dropouts.weight) for before, size in pairs)

    def initial_state(self, batch_size: int) -> State:
        return tuple(self.embedding.weight.new_zeros(batch_size, size) for size in self.sizes for _ in range(2))

    def forward(self, ids: Tensor, state: State) -> tuple[Tensor, State]:
        outputs = self.input_dropout(self.embedding(ids))
        next_state: State = ()
        for index, layer in enumerate(self.layers):
            inputs = self.hidden_dropout(outputs) if index else outputs
            outputs, layer_state = layer(inputs, state[2 * index : 2 * index + 2])
            next_state += layer_state
        return outputs, next_state
