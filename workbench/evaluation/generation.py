"""Sampling text from a language model."""

import torch
from torch import Tensor

from workbench.corpus.tokenizer import Tokenizer
from workbench.corpus.tokens import EOS, strings
from workbench.corpus.vocab import EOS_ID, PAD_ID, UNK_ID
from workbench.errors import WorkbenchError, require_at_least
from workbench.evaluation.exactness import Device, scoring
from workbench.models.language_model import LanguageModel


def generate(
    model: LanguageModel,
    tokenizer: Tokenizer,
    prompt: str,
    n_tokens: int,
    temperature: float,
    top_k: int | None,
    top_p: float,
    seed: int | None,
    device: Device,
) -> str:
    require_at_least(0, n_tokens=n_tokens, temperature=temperature)
    require_at_least(1, top_k=top_k)
    if not 0 < top_p <= 1:
        raise WorkbenchError(f"top_p must be above 0 and at most 1, got {top_p}")
    generator = torch.Generator()
    generator.manual_seed(generator.seed() if seed is None else seed)
    vocab, direction = model.reading.vocab, -1 if model.reading.backwards else 1

    tokens = tokenizer.split(strings([prompt]))[0][::direction]
    unread = [EOS_ID, *map(vocab.index, tokens)]
    with scoring(model, device) as chosen:
        state = model.encoder.initial_state(1)
        for _ in range(n_tokens):
            outputs, state = model.encoder(torch.tensor([unread], device=chosen), state)
            logits = torch.addmv(model.decoder.bias, model.decoder_weight, outputs[0, -1]).cpu()
            logits[[UNK_ID, PAD_ID]] = -torch.inf
            unread = [sample(logits, temperature, top_k, top_p, generator)]
            tokens.append(vocab[unread[0]])

    lines: list[list[str]] = [[]]
    for token in tokens[::direction]:
        if token == EOS:
            lines.append([])
        else:
            lines[-1].append(token)
    return "\n".join(map(tokenizer.join, lines))


def sample(logits: Tensor, temperature: float, top_k: int | None, top_p: float, generator: torch.Generator) -> int:
    """Draw from the `top_k` likeliest words, cut down to the fewest whose probability reaches `top_p`."""
    if temperature == 0:
        return int(logits.argmax())
    words = torch.arange(len(logits))
    if top_k is not None or top_p < 1:
        logits, words = logits.topk(min(top_k or len(logits), len(logits)))
    probabilities = ((logits - logits.max()).double() / temperature).softmax(0)
    if top_p < 1:
        probabilities[probabilities.cumsum(0) - probabilities >= top_p] = 0
    totals = probabilities.cumsum(0)  # one draw, where `multinomial` makes one for every word
    draw = torch.rand((), dtype=totals.dtype, generator=generator) * totals[-1]
    return int(words[torch.searchsorted(totals, draw, right=True)])
