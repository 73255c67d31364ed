import math

import numpy as np
import pytest
import torch

import workbench as wb
from workbench.evaluation import lanes


@pytest.mark.parametrize("bptt", [1, 7, 99, 100, 2000])
@pytest.mark.parametrize("kind", ["ours", "fastai", "fastai, untied"])
def test_bptt_never_changes_the_result(make_model, make_fastai_model, random_ids, plain_losses, kind, bptt):
    model = (
        make_model() if kind == "ours" else make_fastai_model(tie_weights=kind == "fastai", out_bias=kind == "fastai")
    )
    score = wb.validate(model, random_ids(101), bptt)
    assert score.n_targets == 100
    assert score.loss == pytest.approx(plain_losses(model, random_ids(101)).mean(), abs=1e-6)
    assert score.perplexity == pytest.approx(math.exp(score.loss))


@pytest.mark.parametrize(("n_tokens", "n_lanes"), [(2, 64), (70, 64), (1000, 7), (3001, None), (5000, 64)])
@pytest.mark.parametrize("forget_bias", [0, 3, 30], ids=["forgets", "forgets slowly", "never forgets"])
def test_lanes_give_the_one_stream_losses(
    make_model, random_ids, plain_losses, monkeypatch, n_tokens, n_lanes, forget_bias
):
    monkeypatch.setattr(lanes, "_MAX_LANE", 100)  # several rounds
    model, ids = make_model(), random_ids(n_tokens)
    with torch.no_grad():
        first = model.encoder.layers[0]
        first.bias[20:40] += forget_bias
        first.bias[:20] -= forget_bias / 5  # small inputs keep a long memory's cell out of saturation
        first.weight.mul_(0.3)
    score = wb.validate(model, ids, lanes=n_lanes, per_token=True)
    np.testing.assert_allclose(score.token_losses, plain_losses(model, ids), atol=2e-4)
    assert score.loss == pytest.approx(plain_losses(model, ids).mean(), abs=1e-5)


@pytest.mark.parametrize(("forget_bias", "most_passes", "most_steps"), [(0, 1.3, 0.1), (30, 4.1, 1.2)])
def test_the_work_is_bounded(make_model, random_ids, forget_bias, most_passes, most_steps):
    model, shapes = make_model(), []
    model.encoder.layers[0].bias.data[20:40] += forget_bias
    model.encoder.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    wb.validate(model, random_ids(16_385))
    assert sum(shape.numel() for shape in shapes) < most_passes * 16_384
    assert sum(shape[1] for shape in shapes) < most_steps * 16_384


def test_a_uniform_model_scores_its_vocabulary_size(make_model, random_ids):
    model = make_model()
    for parameter in model.parameters():
        parameter.data.zero_()
    assert wb.validate(model, random_ids(300)).perplexity == pytest.approx(50, rel=1e-6)
    model.decoder.bias.data[7] = -1000
    score = wb.validate(model, [7, 7, 7])
    assert (score.loss, score.perplexity) == (pytest.approx(1000 + math.log(49)), math.inf)


def test_a_diverged_model_gives_nan_and_ends(make_model, random_ids):
    model = make_model()
    model.encoder.layers[0].bias.data.fill_(math.nan)
    assert math.isnan(wb.validate(model, random_ids(2000)).loss)


def test_backwards_equals_forwards_on_the_reversed_text(make_model, random_ids):
    model, ids = make_model(backwards=True), random_ids(200)
    assert (
        wb.validate(model, ids)
        == wb.validate(model, ids[::-1], backwards=False)
        != wb.validate(model, ids, backwards=False)
    )


def test_any_module_that_gives_logits(random_ids):
    model, ids = torch.nn.Embedding(50, 50), torch.tensor(random_ids(101))
    expected = torch.nn.functional.cross_entropy(model(ids[:-1]), ids[1:]).item()
    assert wb.validate(model, ids, 7).loss == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", ["ours", "fastai"])
def test_validating_in_the_middle_of_training_changes_nothing(make_model, make_fastai_model, random_ids, kind):
    def second_window(interrupt):
        torch.manual_seed(0)
        model, ids = make_model() if kind == "ours" else make_fastai_model(), torch.randint(50, (2, 3, 9))
        next(model.children()).eval() if kind == "fastai" else model.output_dropout.eval()
        model(ids[0])
        modes = [module.training for module in model.modules()]
        if interrupt:
            wb.validate(model, random_ids(50))
        assert [module.training for module in model.modules()] == modes
        return model(ids[1])[0]

    assert torch.equal(second_window(True), second_window(False))


def test_scoring_is_in_full_precision_and_restores_the_switches(make_model, random_ids):
    model, seen = make_model(), []
    expected = wb.validate(model, random_ids(200))

    def switches():
        return torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32, torch.is_autocast_enabled("cpu")

    model.encoder.register_forward_hook(lambda *_: seen.append(switches()))
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            assert wb.validate(model, random_ids(200)) == expected
            assert switches() == (True, True, True)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert set(seen) == {(False, False, False)}
    assert wb.validate(model.bfloat16(), random_ids(200)).loss == pytest.approx(expected.loss, abs=0.05)
    assert model.decoder.bias.dtype == torch.bfloat16


def test_figures_per_word_and_byte(make_model):
    model = make_model()
    score = wb.validate(model, wb.read_texts(["w3  w4", "w5"], "whitespace"))
    assert (score.n_targets, score.n_words, score.n_bytes, score.comparable) == (4, 5, 10, True)
    assert score.word_perplexity == pytest.approx(math.exp(score.total_loss / 5))
    assert score.bits_per_byte == pytest.approx(score.total_loss / 10 / math.log(2))
    unknown = wb.validate(model, wb.read_texts(["w3 other w4 w5"], "whitespace"))
    assert (unknown.unknown_rate, unknown.comparable) == (0.25, False)
    assert not wb.validate(model, wb.read_texts(["w3<br />w4"])).comparable
    assert wb.validate(model, [3, 4]).bits_per_byte is None
    characters = wb.validate(model, wb.read_texts(["é b"], "characters"))
    assert characters.bits_per_character == pytest.approx(characters.total_loss / 3 / math.log(2))


@pytest.mark.parametrize("backwards", [False, True])
def test_each_document_is_scored_fresh_whatever_its_batch(make_model, random_ids, plain_losses, backwards):
    model = make_model(backwards=backwards)
    words = [random_ids(n).tolist() for n in (5, 300, 0, 128, 127)]
    table = wb.validate(model, [[*row, 2] for row in words], per_document=True).documents
    expected = [plain_losses(model, [2, *row[:: -1 if backwards else 1], 2]).mean() for row in words]
    np.testing.assert_allclose(table.loss, expected, atol=1e-5)
    assert table.n_targets.tolist() == [6, 301, 1, 129, 128]


@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [
        ([3], {}, "at least 2"),
        ([3, 50], {}, "outside"),
        ([3, 4], {"bptt": 0}, "bptt"),
        ([3, 4], {"stride": 2}, "stride"),
    ],
)
def test_mistakes(make_model, ids, options, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.validate(make_model(), ids, **options)
