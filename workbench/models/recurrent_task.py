"""Our encoders under a task's head."""

from functools import cached_property

import torch
from torch import Tensor, nn

from workbench.corpus.vocab import EOS_ID
from workbench.encoding.pieces import Pieces, as_pieces
from workbench.models.architectures import build_encoder
from workbench.models.settings import Dropouts, Shape
from workbench.models.task_spec import TaskSpec
from workbench.models.text_model import Reading, TextModel

BY_TOKEN = ("tagging", "span")  # these need the context on the right too
_HEAD_WIDTH = 128


class RecurrentTask(TextModel):
    """`input_ids`, `input_mask` and `segment_ids`, padded on the right, to the task's logits.

    With `both_directions`, a second encoder reads each sequence from its end, and the two outputs are joined.
    """

    def __init__(
        self, reading: Reading, shape: Shape, dropouts: Dropouts, spec: TaskSpec, both_directions: bool
    ) -> None:
        super().__init__(reading, shape, dropouts)
        self.spec = spec
        self.backward_encoder = build_encoder(len(reading.vocab), shape, dropouts) if both_directions else None
        size = shape.embedding * (1 + both_directions)
        width = {"tagging": size, "span": 2 * size + 1}.get(spec.name, 8 * size)
        self.head = nn.Sequential(
            nn.LayerNorm(width),
            nn.Dropout(dropouts.output),
            nn.Linear(width, _HEAD_WIDTH),
            nn.ReLU(),
            nn.Linear(_HEAD_WIDTH, spec.n_outputs),
        )
        # A recurrent encoder seldom learns to match words across the two texts, so it is told which ones match.
        self.matches = nn.Parameter(torch.zeros(shape.embedding))

    @cached_property
    def pieces(self) -> Pieces:
        return as_pieces(self)

    def forward(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        if ids.ndim == 3:
            return self(*(part.flatten(0, 1) for part in (ids, mask, segments))).view(ids.shape[:2])
        first, second = mask * (1 - segments), mask * segments
        is_shared = _is_in_other_text(ids, first, second)
        outputs = self._outputs(ids, mask, is_shared)
        with torch.autocast(ids.device.type, enabled=False):
            if self.spec.name == "tagging":
                return self.head(outputs)
            if self.spec.name == "span":
                question = _mean(outputs, first)[:, None]
                logits = self.head(torch.cat([outputs, outputs * question, is_shared[:, :, None]], dim=2))
                return without_padding(logits, mask)
            one, other = (torch.cat([_mean(outputs, part), _largest(outputs, part)], dim=1) for part in (first, second))
            logits = self.head(torch.cat([one, other, (one - other).abs(), one * other], dim=1))
        return logits[:, 0] if self.spec.name == "regression" else logits

    def _outputs(self, ids: Tensor, mask: Tensor, is_shared: Tensor) -> Tensor:
        def run(encoder: nn.Module, ids: Tensor, is_shared: Tensor) -> Tensor:
            def marked(embedding: nn.Module, inputs: tuple[Tensor], vectors: Tensor) -> Tensor:
                return vectors + is_shared[:, :, None] * self.matches if inputs[0] is ids else vectors

            with encoder.embedding.register_forward_hook(marked):  # type: ignore[union-attr, operator]
                return encoder(ids, encoder.initial_state(len(ids)))[0].float()  # type: ignore[operator]

        forwards = run(self.encoder, ids, is_shared)
        if self.backward_encoder is None:
            return forwards
        places, lengths = torch.arange(ids.shape[1], device=ids.device), mask.sum(1, keepdim=True)
        mirrored = torch.where(places < lengths, lengths - 1 - places, places)  # the padding stays on the right
        backwards = run(self.backward_encoder, ids.gather(1, mirrored), is_shared.gather(1, mirrored))
        return torch.cat([forwards, backwards.take_along_dim(mirrored[:, :, None], 1)], dim=2)

    def parameter_groups(self) -> list[list[nn.Parameter]]:
        """The embeddings, each layer of both encoders, then the head."""
        encoders = [encoder for encoder in (self.encoder, self.backward_encoder) if encoder is not None]
        by_encoder = [[[*encoder.embedding.parameters()], *encoder.parameter_groups()] for encoder in encoders]
        groups = [[parameter for group in level for parameter in group] for level in zip(*by_encoder, strict=True)]
        return [*groups, [*self.head.parameters(), self.matches]]

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [parameter for group in self.parameter_groups()[1:-1] for parameter in group if parameter.ndim == 2]

    def take_backward_weights(self, source: TextModel) -> None:
        assert self.backward_encoder is not None
        self.backward_encoder.load_state_dict(self.encoder_weights_of(source))


def without_padding(logits: Tensor, mask: Tensor) -> Tensor:
    """Start and end logits `[batch, time, 2]` that give the padding no probability."""
    return logits.float().masked_fill(mask[:, :, None] == 0, -1e4)


def _is_in_other_text(ids: Tensor, first: Tensor, second: Tensor) -> Tensor:
    pairs = (ids[:, :, None] == ids[:, None]) & (first * (ids > EOS_ID)).bool()[:, :, None] & second.bool()[:, None]
    return (pairs.any(2) | pairs.any(1)).float()


def _mean(outputs: Tensor, mask: Tensor) -> Tensor:
    return (mask[:, None].float() @ outputs)[:, 0] / mask.sum(1, keepdim=True).clamp(min=1)


def _largest(outputs: Tensor, mask: Tensor) -> Tensor:
    return outputs.masked_fill(mask[:, :, None] == 0, -torch.inf).max(1).values.where(mask.any(1, keepdim=True) > 0, 0)
