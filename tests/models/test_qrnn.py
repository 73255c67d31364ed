import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.models.layers import QRNN
from workbench.models.scan import gated_average


def step_loop(values, updates, cell):
    cells = []
    for value, update in zip(values.unbind(1), updates.unbind(1), strict=True):
        cell = update * value + (1 - update) * cell
        cells.append(cell)
    return torch.stack(cells, 1), cell


def with_gradients(function, inputs):
    outputs = function(*inputs)
    weights = [
        torch.randn(part.shape, dtype=part.dtype, generator=torch.Generator().manual_seed(1)) for part in outputs
    ]
    return [*outputs, *torch.autograd.grad(outputs, inputs, weights)]


@given(length=st.integers(1, 70), size=st.sampled_from([1, 5, 4096]), sharpness=st.sampled_from([1, 1000]))
def test_the_scan_has_the_outputs_and_gradients_of_a_step_loop(length, size, sharpness):
    torch.manual_seed(length)
    values, gates = torch.randn(2, 2, min(length, 9) if size > 5 else length, size).double()
    inputs = [part.requires_grad_() for part in (values, (gates * sharpness).sigmoid(), torch.randn(2, size).double())]
    torch.testing.assert_close(with_gradients(gated_average, inputs), with_gradients(step_loop, inputs))


def test_the_scan_is_stable_over_a_long_window():
    values, updates = torch.randn(1, 5000, 4), torch.rand(1, 5000, 4) * torch.tensor([1, 1e-2, 1e-4, 0])
    expected, _ = step_loop(values.double(), updates.double(), torch.ones(1, 4).double())
    torch.testing.assert_close(gated_average(values, updates, torch.ones(1, 4))[0], expected.float(), atol=1e-4, rtol=0)


def test_the_first_layer_sees_the_previous_input_and_gates_its_output():
    layer, inputs = QRNN.at_depth(0, 3, 4), torch.randn(2, 40, 3)
    cell, previous = torch.randn(2, 4), torch.randn(2, 3)
    window = torch.cat([inputs, torch.cat([previous[:, None], inputs[:, :-1]], 1)], 2)
    candidates, updates, shown = layer.gates(window).chunk(3, dim=2)
    cells, last = step_loop(candidates.tanh(), updates.sigmoid(), cell)
    torch.testing.assert_close(layer(inputs, (cell, previous)), (shown.sigmoid() * cells, (last, inputs[:, -1])))
    assert QRNN.at_depth(1, 3, 4).state_sizes == (4,)


def test_a_qrnn_goes_through_every_stage(cli, sample, tmp_path):
    options = ["--preset", "tiny", "--encoder", "qrnn", "--pretrain-batch-size", 8, "--classify-epochs", 15, "--json"]
    result = cli(
        "ulmfit", sample / "wiki", sample / "train.csv", "--test", sample / "test.csv", "--out", tmp_path, *options
    )
    assert result.json["accuracy"] > 0.9 and result.json["perplexity"] < 40
    lm, text = wb.load(tmp_path / "lm"), sample / "wiki/wiki.test.tokens"
    assert lm.model.encoder.shape.encoder == "qrnn"
    assert lm.validate(text, lanes=7).loss == pytest.approx(lm.validate(text, lanes=1, bptt=3).loss, abs=1e-6)
    assert lm.validate(text, lanes=1).loss == pytest.approx(result.json["loss"], abs=1e-6)
    dynamic = wb.DynamicEvaluation(train=lm.vocab.encode(lm.read(text)), segment=200)
    assert lm.validate(text, dynamic=dynamic, cache=wb.ContinuousCache(weight=0)).loss < result.json["loss"]
