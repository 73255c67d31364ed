"""The encoder with concat pooling and a small head."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.errors import WorkbenchError, require_at_least
from workbench.models.encoder import detached, rows_of
from workbench.models.settings import Dropouts, Shape
from workbench.models.text_model import Reading, TextModel


@dataclass(frozen=True, kw_only=True)
class Head:
    """ULMFiT's own settings are `Head(norm="batch", bptt=70)`."""

    width: int = 50
    dropout: float = 0.1
    norm: str = "layer"  # or "batch", whose statistics vary with the lengths in a sorted batch
    bptt: int = 700  # a document runs in chunks of this length, and gradients stop at their edges
    pooled: int = 1400  # how many of a document's last outputs are pooled
    multi_label: bool = False  # each class is a yes or a no of its own; a learner sets this from its data

    def __post_init__(self) -> None:
        require_at_least(1, width=self.width, bptt=self.bptt, pooled=self.pooled)
        if self.norm not in ("layer", "batch"):
            raise WorkbenchError(f"norm must be layer or batch, got {self.norm!r}")


class BatchNorm(nn.BatchNorm1d):
    """A batch of one text has no variance, so it uses the running statistics."""

    def forward(self, features: Tensor) -> Tensor:
        if len(features) > 1:
            return super().forward(features)
        return functional.batch_norm(features, self.running_mean, self.running_var, self.weight, self.bias)


class Classifier(TextModel):
    """Ids `[batch, time]`, padded on the right, and their lengths, to logits `[batch, classes]`."""

    def __init__(self, reading: Reading, shape: Shape, dropouts: Dropouts, classes: Sequence[str], head: Head) -> None:
        super().__init__(reading, shape, dropouts)
        self.classes = list(classes)
        self.head_settings = head
        norm = BatchNorm if head.norm == "batch" else nn.LayerNorm
        self.head = nn.Sequential(
            norm(3 * shape.embedding),
            nn.Dropout(dropouts.output),
            nn.Linear(3 * shape.embedding, head.width),
            nn.ReLU(),
            norm(head.width),
            nn.Dropout(head.dropout),
            nn.Linear(head.width, len(classes)),
        )

    def forward(self, ids: Tensor, lengths: Tensor, features: Tensor | None = None) -> Tensor:
        """`features` spares the encoder's work where they are known already."""
        features = self.features(ids, lengths) if features is None else features
        with torch.autocast(features.device.type, enabled=False):  # the head is too small to gain from it
            return self.head(features)

    def features(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Each document's last output, and the maximum and mean of its pooled outputs: `[batch, 3 * embedding]`."""
        bptt, pooled = self.head_settings.bptt, self.head_settings.pooled
        lengths, order = lengths.cpu().sort(descending=True, stable=True)  # so finished rows drop off the end
        known_lengths = lengths.tolist()
        lengths, order = (part.to(ids.device, non_blocking=True) for part in (lengths, order))
        ids = ids[order]
        state = self.encoder.initial_state(len(ids))
        last = total = self.encoder.embedding.weight.new_zeros(len(ids), self.encoder.shape.embedding)
        largest = torch.full_like(last, -torch.inf)

        for start in range(0, known_lengths[0], bptt):
            n_rows = sum(length > start for length in known_lengths)
            is_pooled_from = start + bptt > known_lengths[n_rows - 1] - pooled
            with torch.set_grad_enabled(torch.is_grad_enabled() and is_pooled_from):
                chunk = ids[:n_rows, start : start + bptt]
                outputs, state = self.encoder(chunk, detached(rows_of(state, slice(n_rows))))
            if not is_pooled_from:
                continue
            outputs = outputs.to(last.dtype)
            to_end = lengths[:n_rows, None] - torch.arange(start, start + chunk.shape[1], device=ids.device)
            is_pooled = (to_end > 0) & (to_end <= pooled)  # [rows, time]
            sums = torch.stack([to_end == 1, is_pooled], dim=1).to(outputs.dtype)
            with torch.autocast(ids.device.type, enabled=False):
                sums = functional.pad(sums @ outputs, (0, 0, 0, 0, 0, len(ids) - n_rows))
            last, total = last + sums[:, 0], total + sums[:, 1]
            maxima = outputs.masked_fill(~is_pooled[:, :, None], -torch.inf).max(dim=1).values
            largest = torch.cat([torch.maximum(largest[:n_rows], maxima), largest[n_rows:]])

        mean = total / lengths.clamp(max=pooled)[:, None]
        return torch.cat([last, largest, mean], dim=1)[order.argsort()]

    def parameter_groups(self) -> list[list[nn.Parameter]]:
        """The embedding, each layer, then the head."""
        return [[*self.encoder.embedding.parameters()], *self.encoder.parameter_groups(), [*self.head.parameters()]]


class Ensemble(nn.Module):
    """Classifiers whose probabilities are averaged. Each reads with its own vocabulary and direction."""

    def __init__(self, members: Sequence[Classifier]) -> None:
        super().__init__()
        if len(members) < 2:
            raise WorkbenchError(f"an ensemble needs at least two classifiers, got {len(members)}")
        self.members, self.parts = list(members), nn.ModuleList(members)
        first = members[0]
        self.reading, self.classes, self.head_settings = first.reading, first.classes, first.head_settings
        for member in members:
            if (member.classes, member.head_settings.multi_label) != (self.classes, self.head_settings.multi_label):
                raise WorkbenchError(f"the classes {self.classes} and {member.classes} differ; train all on one task")
            if member.reading.tokenizer != self.reading.tokenizer:
                pair = f"{self.reading.tokenizer} and {member.reading.tokenizer}"
                raise WorkbenchError(f"the tokenizers {pair} differ; train all the classifiers with one")
