"""What every encoder must do for perplexities and predictions to be right."""

import numpy as np
import torch
from torch import Tensor

from workbench.corpus.summary import Summary
from workbench.errors import WorkbenchError
from workbench.evaluation.exactness import full_precision
from workbench.evaluation.lanes import exact_outputs
from workbench.models.architectures import build_encoder, encoder_name
from workbench.models.encoder import Encoder
from workbench.models.layers import State
from workbench.models.settings import Dropouts, Shape, shape_of

_N_WORDS, _N_ROWS, _LENGTH, _STREAM_LENGTH = 50, 3, 24, 301
_TOLERANCE = 1e-4  # of the largest output
_REMEDIES = {
    "repeatable": "gives other outputs when called again; keep no state of its own, and change none in place",
    "causality": "looks ahead; an output may depend only on the tokens up to its own",
    "carried_state": "gives other outputs when a text comes in pieces; return all that it remembers as its state",
    "batch_independence": "lets a text change the outputs of others in its batch; keep the rows apart",
    "exact_lanes": "gives other outputs in lanes than in one stream; give every part of its state a row per text",
}


def check_encoder(encoder: str | type, preset: str | Shape = "tiny") -> Summary:
    """Test a layer or an encoder for causality, carried state, batch independence and exact lanes, at random weights.

    Returns each test's largest error, relative to the largest output. Raises `WorkbenchError` at the first failure.
    """
    name, errors = encoder_name(encoder), Summary()
    with torch.random.fork_rng(devices=[]), torch.no_grad(), full_precision():
        torch.default_generator.manual_seed(0)
        model = build_encoder(_N_WORDS, shape_of(preset, encoder=encoder), Dropouts()).eval()
        model.embedding.weight.normal_()  # large enough for every word to matter
        for parameter in model.parameters():  # a leak must not hide behind weights that start at zero
            if not parameter.any():
                parameter.normal_(std=0.05)
        ids = torch.randint(_N_WORDS, (_N_ROWS, _LENGTH))
        _check_shapes(name, model, ids)
        for test, remedy in _REMEDIES.items():
            found, expected = _COMPARISONS[test](model, ids)
            errors[test] = float((found - expected).abs().max() / expected.abs().max().clamp(min=1e-30))
            if not errors[test] <= _TOLERANCE:
                raise WorkbenchError(f"{name} fails the {test.replace('_', ' ')} check: it {remedy}")
    return errors


def _check_shapes(name: str, model: Encoder, ids: Tensor) -> None:
    def shapes(state: State) -> list[tuple[int, ...]]:
        return [tuple(part.shape) for part in state]

    start = model.initial_state(len(ids))
    outputs, state = model(ids, start)
    if outputs.shape != (wanted := (*ids.shape, model.shape.embedding)):
        raise WorkbenchError(f"{name} must give outputs of shape {wanted}, and gave {tuple(outputs.shape)}")
    if not isinstance(state, tuple) or shapes(state) != shapes(start) or any(len(part) != len(ids) for part in start):
        raise WorkbenchError(
            f"{name} must keep its state as a tuple of fixed shapes with the batch of {len(ids)} first; "
            f"it started as {shapes(start)} and became {shapes(state)}"
        )


def _outputs(model: Encoder, ids: Tensor) -> Tensor:
    return model(ids, model.initial_state(len(ids)))[0]


def _twice(model: Encoder, ids: Tensor) -> tuple[Tensor, Tensor]:
    state = model.initial_state(len(ids))
    return model(ids, state)[0], model(ids, state)[0]


def _with_other_endings(model: Encoder, ids: Tensor) -> tuple[Tensor, Tensor]:
    cuts, outputs = (1, 2, 7, _LENGTH - 1), _outputs(model, ids)
    changed = [_outputs(model, torch.cat([ids[:, :cut], (ids[:, cut:] + 1) % _N_WORDS], 1))[:, :cut] for cut in cuts]
    return torch.cat(changed, 1), torch.cat([outputs[:, :cut] for cut in cuts], 1)


def _in_pieces(model: Encoder, ids: Tensor) -> tuple[Tensor, Tensor]:
    state, pieces = model.initial_state(len(ids)), []
    for piece in ids.tensor_split([1, 2, 9], dim=1):
        outputs, state = model(piece, state)
        pieces.append(outputs)
    return torch.cat(pieces, 1), _outputs(model, ids)


def _row_by_row(model: Encoder, ids: Tensor) -> tuple[Tensor, Tensor]:
    return torch.cat([_outputs(model, row[None]) for row in ids]), _outputs(model, ids)


def _in_lanes(model: Encoder, ids: Tensor) -> tuple[Tensor, Tensor]:
    stream = np.random.default_rng(0).integers(_N_WORDS, size=_STREAM_LENGTH)
    parts = [outputs for outputs, _ in exact_outputs(model, stream, bptt=40, n_lanes=3)]
    return torch.cat(parts), _outputs(model, torch.from_numpy(stream[None, :-1]))[0]


_COMPARISONS = dict(zip(_REMEDIES, [_twice, _with_other_endings, _in_pieces, _row_by_row, _in_lanes], strict=True))
