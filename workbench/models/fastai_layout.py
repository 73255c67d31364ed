"""fastai's AWD-LSTM weights as ours and back, without importing fastai."""

from collections.abc import Mapping
from itertools import count, takewhile

import torch
from torch import Tensor, nn

from workbench.corpus.tokens import SPECIALS
from workbench.corpus.vocab import Vocab
from workbench.models.language_model import LanguageModel
from workbench.models.settings import Dropouts, Shape
from workbench.models.text_model import Reading, TextModel

# In fastai's order, by which it loads. Version 1 also stores `module.weight_hh_l0`, a copy under its last dropout mask.
LAYER_NAMES = {
    "weight": "weight_hh_l0_raw",
    "input_weight": "module.weight_ih_l0",
    "input_bias": "module.bias_ih_l0",
    "bias": "module.bias_hh_l0",
}


def is_fastai_language_model(model: nn.Module) -> bool:
    """Whether this is the stock model. A subclass or a swapped part may compute something else."""
    stock = {"SequentialRNN", "AWD_LSTM", "LinearDecoder", "EmbeddingDropout", "RNNDropout", "WeightDropout"}
    stock |= {"Embedding", "LSTM", "Linear", "ModuleList"}
    return (
        [type(part).__name__ for part in model.children()] == ["AWD_LSTM", "LinearDecoder"]
        and all(type(part).__name__ in stock for part in model.modules())
        and not any(part.bidirectional for part in model.modules() if isinstance(part, nn.LSTM))
    )


@torch.no_grad()
def from_fastai(weights: Mapping[str, Tensor], reading: Reading | None = None) -> LanguageModel:
    """A model with the logits of fastai's `state_dict`. Without `reading`, the tokens are the ids as strings."""
    words = weights["0.encoder.weight"]
    prefixes = (f"0.rnns.{depth}." for depth in count())
    layers = [
        {ours: weights[prefix + theirs] for ours, theirs in LAYER_NAMES.items()}
        for prefix in takewhile(lambda prefix: prefix + LAYER_NAMES["weight"] in weights, prefixes)
    ]
    shape = Shape(embedding=words.shape[1], hidden=layers[0]["weight"].shape[1], layers=len(layers))
    with torch.random.fork_rng(devices=[]):  # the initial weights must not use up the caller's random numbers
        model = LanguageModel(reading or Reading(Vocab(map(str, range(len(SPECIALS), len(words))))), shape, Dropouts())
    own = {f"layers.{depth}.{name}": value for depth, layer in enumerate(layers) for name, value in layer.items()}
    model.encoder.load_state_dict(own | {"embedding.weight": words})
    if not torch.equal(decoder := weights.get("1.decoder.weight", words), words):
        model.decoder.weight = nn.Parameter(decoder.float().cpu().clone())
    if "1.decoder.bias" in weights:
        model.decoder.bias.copy_(weights["1.decoder.bias"])
    return model


def to_fastai(model: TextModel) -> dict[str, Tensor]:
    """The `state_dict` of fastai's language model. A classifier's has only the encoder's part."""
    own = model.encoder.state_dict()
    weights = dict.fromkeys(["0.encoder.weight", "0.encoder_dp.emb.weight"], own["embedding.weight"])
    for depth in range(model.encoder.shape.layers):
        weights |= {f"0.rnns.{depth}.{theirs}": own[f"layers.{depth}.{ours}"] for ours, theirs in LAYER_NAMES.items()}
    if isinstance(model, LanguageModel):
        weights |= {"1.decoder.weight": model.decoder_weight, "1.decoder.bias": model.decoder.bias}
    return {name: value.detach().cpu() for name, value in weights.items()}
