import pytest
import torch
from torch.nn import functional

import workbench as wb
from workbench.models import products
from workbench.models.cross_entropy import mean_loss, token_losses
from workbench.models.logits import DeferredLogits
from workbench.models.loss import WordSampler


def problem(n_rows, n_words, scale=1.0):
    targets = torch.randint(n_words, (n_rows,))
    targets[3::7] = -100
    return [
        part.requires_grad_()
        for part in (torch.randn(n_rows, 8) * scale, torch.randn(n_words, 8), torch.randn(n_words))
    ], targets


def plain(parts, targets, **options):
    return functional.cross_entropy(functional.linear(*(part.double() for part in parts)), targets, **options)


@pytest.mark.parametrize("shape", [(1, 3), (70, 50), (1100, 4500)])
@pytest.mark.parametrize("loss_scale", [1, 65_536])
@pytest.mark.parametrize("frozen", [None, 0, 1, 2])
def test_gradients_equal_plain_cross_entropy(shape, loss_scale, frozen):
    parts, targets = problem(*shape)
    if frozen is not None:
        parts[frozen].requires_grad_(False)
    trained = [part for part in parts if part.requires_grad]
    expected = torch.autograd.grad(plain(parts, targets), trained)
    for _ in range(2):  # gradients accumulate
        loss = mean_loss(*parts, targets)
        (loss * loss_scale).backward()
    assert loss.item() == pytest.approx(plain(parts, targets).item(), abs=1e-5)
    torch.testing.assert_close([part.grad / loss_scale / 2 for part in trained], list(expected), atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 1e-5), (torch.bfloat16, 0.03)])
def test_autocast_never_means_float16(dtype, tolerance):
    parts, targets = problem(200, 3000)
    with torch.autocast("cpu", dtype):
        loss = mean_loss(*parts, targets)
    for found, expected in zip(
        torch.autograd.grad(loss, parts), torch.autograd.grad(plain(parts, targets), parts), strict=True
    ):
        assert (found - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, -200), (1, 200), (300, 0)])
def test_token_losses_are_exact_for_extreme_logits(scale, shift):
    (outputs, weight, bias), targets = problem(600, 4500, scale)
    bias = (bias + shift).detach()
    bias[2000:], targets = -torch.inf, targets.where(targets < 2000, 5)
    expected = plain([outputs, weight, bias], targets, reduction="none").float()
    torch.testing.assert_close(token_losses(outputs, weight, bias, targets), expected, atol=1e-4 * scale, rtol=1e-5)


def test_products_as_convolutions(monkeypatch):
    monkeypatch.setattr(products, "_HAS_WIDE_KERNELS", True)
    rows, matrix, other = torch.randn(70, 9), torch.randn(9, 5), torch.randn(70, 5)
    torch.testing.assert_close(products.linear(rows, matrix.T, other[0]), rows @ matrix + other[0])
    torch.testing.assert_close(products.matmul(rows, matrix), rows @ matrix)
    torch.testing.assert_close(products.outer_sum(rows, other), rows.T @ other)


def test_deferred_logits_are_computed_only_on_use():
    (outputs, weight, bias), targets = problem(12, 20)
    logits, expected = DeferredLogits.of(outputs[None], outputs[None], weight, bias), (outputs @ weight.T + bias)[None]
    wb.LanguageLoss()(logits.float(), targets[None])
    assert (logits.shape, logits.dtype, logits._computed) == ((1, 12, 20), torch.float32, None)
    torch.testing.assert_close(torch.cat([logits, logits * 1]), torch.cat([expected, expected]))
    logits[..., 0] += 5
    expected[..., 0] += 5
    torch.testing.assert_close(wb.LanguageLoss()(logits, targets), functional.cross_entropy(expected[0], targets))


def test_the_sampler_reports_each_words_true_chance():
    counts = 10_000 / torch.arange(1, 301.0)
    sampler, reported = WordSampler(counts, 40), torch.zeros(300)
    for _ in range(1500):
        targets = torch.multinomial(counts, 30, replacement=True)
        words, log_chances = sampler(targets, len(targets) + 40)
        assert len(words.unique()) == 70
        reported[words] += (-log_chances).exp() / 1500
    assert torch.isin(targets, words).all()
    assert reported.view(3, 100).mean(1).tolist() == pytest.approx([1, 1, 1], abs=0.05)  # the correction is unbiased


def test_sampling_is_for_training_only():
    (outputs, weight, bias), targets = problem(12, 500)
    loss, logits = wb.LanguageLoss(WordSampler(torch.ones(500), 64)), DeferredLogits.of(outputs, outputs, weight, bias)
    loss(logits, targets).backward()
    assert weight.grad.any(1).sum() == 64
    with torch.no_grad():
        assert loss(logits, targets).item() == pytest.approx(plain([outputs, weight, bias], targets).item(), abs=1e-5)
