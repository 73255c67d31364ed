import copy
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

import workbench as wb
from workbench.models.fastai_layout import LAYER_NAMES, from_fastai
from workbench.models.language_model import LanguageModel
from workbench.models.loss import activation_penalty
from workbench.models.text_model import Reading

NO_DROPOUT = wb.Dropouts().scaled(0)


@pytest.mark.parametrize("drop_mult", [0, 1])
def test_outputs_and_gradients_equal_fastais(make_fastai_model, drop_mult):
    """With one seed both draw the same masks, so this covers all five dropouts, AR, TAR and the carried state."""
    theirs = make_fastai_model(drop_mult)
    ours = LanguageModel(
        Reading(wb.Vocab(map(str, range(47)))),
        wb.Shape(embedding=12, hidden=20, layers=3),
        wb.Dropouts().scaled(drop_mult),
    )
    ours.load_state_dict(from_fastai(theirs.state_dict()).state_dict())
    for seed in range(2):
        inputs, targets = torch.randint(50, (2, 4, 9))
        torch.manual_seed(seed)
        logits, raw, dropped = theirs(inputs)
        penalty = 2 * dropped.pow(2).mean() + (raw[:, 1:] - raw[:, :-1]).pow(2).mean()
        (functional.cross_entropy(logits.flatten(0, 1), targets.flatten()) + penalty).backward()
        torch.manual_seed(seed)
        deferred = ours(inputs, defer=True)
        (wb.LanguageLoss()(deferred, targets) + activation_penalty(deferred, 2, 1)).backward()
        torch.testing.assert_close(deferred.compute(), logits)
    torch.testing.assert_close(ours.encoder.embedding.weight.grad, theirs[0].encoder.weight.grad)
    torch.testing.assert_close(ours.decoder.bias.grad, theirs[1].decoder.bias.grad)
    for layer, their_layer in zip(ours.encoder.layers, theirs[0].rnns, strict=True):
        for name, their_name in LAYER_NAMES.items():
            torch.testing.assert_close(layer.get_parameter(name).grad, their_layer.get_parameter(their_name).grad)


@pytest.mark.parametrize("name", ["embedding", "input", "weight", "hidden", "output"])
def test_each_dropout_acts_in_training_only(make_model, name):
    model, ids = make_model(dropouts=replace(NO_DROPOUT, **{name: 0.5})), torch.randint(50, (3, 8))

    def fresh():
        model.reset()
        return model(ids)

    assert not torch.equal(fresh(), fresh())
    fresh().sum().backward()
    assert model.encoder.layers[0].weight.grad.abs().sum() > 0
    model.eval()
    assert torch.equal(fresh(), fresh())


def test_a_model_can_be_copied_in_the_middle_of_training(make_model):
    model, ids = make_model(), torch.randint(50, (3, 8))
    model(ids).sum().backward()
    twin = copy.deepcopy(model)
    assert type(model(ids)) is torch.Tensor
    assert twin.decoder_weight is twin.encoder.embedding.weight is not model.decoder_weight


def test_a_one_step_window_has_a_finite_penalty(make_model):
    assert activation_penalty(make_model()(torch.randint(50, (3, 1)), defer=True), 2, 1).isfinite()


def test_weights_move_by_token_and_new_words_start_at_the_mean(make_model):
    source = make_model(6)
    target = LanguageModel(Reading(wb.Vocab(["w5", "new", "w3"])), source.encoder.shape, NO_DROPOUT)
    target.take_weights(source)
    old = source.decoder_weight
    torch.testing.assert_close(target.decoder_weight, torch.stack([*old[:3], old[5], old.mean(0), old[3]]))
    assert target.decoder.bias[3] == source.decoder.bias[5]
    assert torch.equal(target.encoder.layers[1].weight, source.encoder.layers[1].weight)
