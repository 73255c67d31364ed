"""The continuous cache and dynamic evaluation, against plain loops."""

import copy

import numpy as np
import pytest
import torch
from torch.nn import functional

import workbench as wb
from workbench.evaluation import recurrent


@pytest.mark.parametrize("window", [1, 30, 400, 5000])
def test_cache_equals_a_loop(make_model, random_ids, plain_losses, monkeypatch, window):
    monkeypatch.setattr(recurrent, "_PART", 300)
    model, ids = make_model(), torch.tensor(random_ids(700))
    probabilities = np.exp(-plain_losses(model, ids.numpy()))
    outputs, targets = model.encoder(ids[None, :-1], model.encoder.initial_state(1))[0][0].detach(), ids[1:]
    for now in range(1, len(targets)):
        past = slice(max(0, now - window), now)
        attention = (2 * outputs[past] @ outputs[now]).softmax(0)
        probabilities[now] = 0.8 * probabilities[now] + 0.2 * attention[targets[past] == targets[now]].sum()
    score = wb.validate(model, ids, cache=wb.ContinuousCache(window=window, theta=2, weight=0.2), per_token=True)
    np.testing.assert_allclose(score.token_losses, -np.log(probabilities), atol=1e-5)


def test_dynamic_evaluation_equals_a_loop(make_model, random_ids):
    model, train, ids = make_model(), random_ids(900), random_ids(93)
    before = copy.deepcopy(model.state_dict())
    score = wb.validate(
        model, ids, dynamic=wb.DynamicEvaluation(train=train, segment=5, rate=1e-3, decay=0.1), per_token=True
    )
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)

    def gradients(reader):
        model.eval().reset()
        for inputs, targets in reader:
            losses = functional.cross_entropy(model(inputs).flatten(0, 1), targets.flatten(), reduction="none")
            yield losses.detach(), torch.autograd.grad(losses.sum() / (targets != -100).sum(), list(model.parameters()))

    per_batch = [found for _, found in gradients(wb.TextReader(train, 5, 32))]
    rms = [torch.stack(parts).square().mean(0).sqrt() for parts in zip(*per_batch, strict=True)]
    mean_rms, expected = torch.cat([part.flatten() for part in rms]).mean(), []
    for losses, found in gradients(wb.TextReader(ids, 5)):
        expected += losses.tolist()
        for (name, weight), gradient, size in zip(model.named_parameters(), found, rms, strict=True):
            weight.data += (0.1 * size / mean_rms).clamp(max=1) * (before[name] - weight.data) - 1e-3 * gradient / (
                size + 2e-5
            )
    np.testing.assert_allclose(score.token_losses, expected, atol=1e-4)


def test_the_searches_lower_the_loss(make_model, random_ids):
    model, ids = make_model(), np.tile(random_ids(20), 15)
    cache = wb.tune_cache(model, ids, window=100)
    start = wb.DynamicEvaluation(train=random_ids(900))
    dynamic = wb.tune_dynamic(model, ids, start)
    plain = wb.validate(model, ids).loss
    assert wb.validate(model, ids, cache=cache).loss < wb.validate(model, ids, cache=wb.ContinuousCache()).loss < plain
    assert wb.validate(model, ids, dynamic=dynamic).loss < wb.validate(model, ids, dynamic=start).loss < plain
    assert wb.validate(model, ids, dynamic=start, cache=cache).loss < wb.validate(model, ids, dynamic=start).loss


def test_a_search_is_made_for_the_settings_that_are_given(make_model, random_ids):
    model, ids = make_model(), np.tile(random_ids(20), 5)
    cache = wb.tune_cache(model, ids, 100, theta=0.01)
    losses = {
        step / 100: wb.validate(model, ids, cache=wb.ContinuousCache(window=100, theta=0.01, weight=step / 100)).loss
        for step in range(51)
    }
    assert (cache.theta, cache.weight) == (0.01, min(losses, key=losses.get))
    assert wb.tune_cache(model, ids, 100, weight=0.123).weight == 0.123
    start = wb.DynamicEvaluation(train=random_ids(900), rate=1e-6)
    assert wb.tune_dynamic(model, ids, start, keep=["rate"]).rate == 1e-6 < wb.tune_dynamic(model, ids, start).rate
