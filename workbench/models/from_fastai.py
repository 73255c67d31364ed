"""fastai's AWD-LSTM language model as one of ours, without importing fastai."""

from typing import Any

import torch
from torch import nn

from workbench.corpus.tokens import SPECIALS
from workbench.corpus.vocab import Vocab
from workbench.models.language_model import LanguageModel
from workbench.models.settings import Dropouts, Shape
from workbench.models.text_model import Reading

LAYER_NAMES = {
    "input_weight": "module.weight_ih_l0",
    "weight": "weight_hh_l0_raw",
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
def from_fastai(model: Any) -> LanguageModel:
    """A copy with the same logits. fastai's model has no vocabulary, so the tokens are the ids as strings."""
    encoder, decoder = model[0], model[1].decoder
    shape = Shape(embedding=encoder.emb_sz, hidden=encoder.n_hid, layers=encoder.n_layers)
    vocab = Vocab(map(str, range(len(SPECIALS), len(decoder.weight))))
    with torch.random.fork_rng(devices=[]):  # the initial weights must not use up the caller's random numbers
        ours = LanguageModel(Reading(vocab), shape, Dropouts())
    ours.encoder.embedding.weight.copy_(encoder.encoder.weight)
    for layer, theirs in zip(ours.encoder.layers, encoder.rnns, strict=True):
        layer.load_state_dict({name: theirs.get_parameter(their_name) for name, their_name in LAYER_NAMES.items()})
    if decoder.weight is not encoder.encoder.weight:
        ours.decoder.weight = nn.Parameter(decoder.weight.cpu().clone())
    if decoder.bias is not None:
        ours.decoder.bias.copy_(decoder.bias)
    return ours
