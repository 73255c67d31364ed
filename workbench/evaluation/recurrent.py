"""Token losses from a recurrent model, over one stream or over separate documents."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.batching.padding import batches_by_length, pad
from workbench.batching.stream import TextReader
from workbench.corpus.ragged import Ragged
from workbench.corpus.vocab import EOS_ID
from workbench.evaluation.lanes import exact_outputs
from workbench.evaluation.score import Scored
from workbench.models.cross_entropy import token_losses
from workbench.models.language_model import LanguageModel
from workbench.progress import progress

_PART = 8192  # targets between two updates of the progress bar
_DOCUMENT_ROWS, _DOCUMENT_STEPS = 64, 128


def stream_parts(
    model: LanguageModel, stream: np.ndarray, bptt: int, lanes: int | None
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Outputs, losses and targets, in text order."""
    for all_outputs, all_targets in exact_outputs(model.encoder, stream, bptt, lanes):
        for outputs, targets in zip(all_outputs.split(_PART), all_targets.split(_PART), strict=True):
            yield outputs, token_losses(outputs, model.decoder_weight, model.decoder.bias, targets), targets


def plain_losses(model: nn.Module, stream: np.ndarray, bptt: int, device: torch.device) -> Scored:
    """For any module that maps ids to logits and carries its own state: one stream, window by window."""
    if callable(reset := getattr(model, "reset", None)):
        reset()
    for inputs, targets in TextReader(stream, bptt):
        logits, targets = model(inputs.to(device)), targets[0].to(device)
        logits = logits[0] if isinstance(logits, tuple | list) else logits
        yield functional.cross_entropy(logits[0].float(), targets, reduction="none"), targets


def fresh_streams(documents: Ragged, backwards: bool) -> Ragged:
    """Each document as a stream of its own. `<eos>` comes first, as it would in training, so all tokens are targets."""

    def as_read(ids: np.ndarray) -> np.ndarray:
        ids = ids[::-1] if backwards else ids
        return np.roll(ids, -1) if len(ids) and ids[0] == EOS_ID and (backwards or ids[-1] != EOS_ID) else ids

    return Ragged.from_rows(np.concatenate([[EOS_ID], as_read(ids)]) for ids in documents)


def document_losses(model: LanguageModel, streams: Ragged, device: torch.device) -> np.ndarray:
    """Each stream's summed loss, from a fresh state."""
    totals = np.zeros(len(streams))
    with progress("scoring documents", len(streams), "documents") as bar:
        for rows in batches_by_length(streams.lengths, _DOCUMENT_ROWS, _DOCUMENT_ROWS * 1024):
            ids, lengths = (tensor.to(device) for tensor in pad(streams, rows))
            state = model.encoder.initial_state(len(rows))
            sums = torch.zeros(len(rows), dtype=torch.float64, device=device)
            for start in range(0, ids.shape[1] - 1, _DOCUMENT_STEPS):
                targets = ids[:, start + 1 : start + 1 + _DOCUMENT_STEPS]
                outputs, state = model.encoder(ids[:, start : start + targets.shape[1]], state)
                is_real = start + 1 + torch.arange(targets.shape[1], device=device) < lengths[:, None]
                losses = token_losses(outputs[is_real], model.decoder_weight, model.decoder.bias, targets[is_real])
                sums.index_add_(0, is_real.nonzero()[:, 0], losses.double())
            totals[rows] = sums.cpu().numpy()
            bar.update(len(rows))
    return totals
