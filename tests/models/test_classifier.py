import numpy as np
import pytest
import torch

import workbench as wb
from workbench.batching.padding import pad
from workbench.models.classifier import Classifier


@pytest.fixture
def make_classifier(make_model):
    def make_classifier(**head):
        source = make_model()
        model = Classifier(source.reading, source.encoder.shape, wb.Dropouts(), ["a", "b"], wb.Head(**head))
        model.take_weights(source)
        return model.eval()

    return make_classifier


@pytest.mark.parametrize("lengths", [(160, 100, 88), (10, 100), (1500, 2000, 1), (70, 140, 71)])
@pytest.mark.parametrize("head", [{}, {"norm": "batch", "bptt": 70}])
def test_pooling_is_that_of_each_text_alone(make_classifier, random_ids, lengths, head):
    model, documents = make_classifier(**head), wb.Ragged.from_rows(random_ids(n) for n in lengths)
    documents.flat[::5] = 1  # `<pad>` inside a text is a word like any other
    batch = pad(documents, np.arange(len(lengths)))
    for row, ids in enumerate(documents):
        outputs = model.encoder(torch.tensor(ids)[None].long(), model.encoder.initial_state(1))[0][0, -1400:]
        alone = torch.cat([outputs[-1], outputs.amax(0), outputs.mean(0)])
        torch.testing.assert_close(model.features(*batch)[row], alone, atol=1e-5, rtol=0)
        torch.testing.assert_close(
            model(*batch)[row].softmax(0), model.head(alone[None])[0].softmax(0), atol=1e-5, rtol=0
        )


def test_cutting_a_long_call_into_pieces_changes_nothing(make_classifier, monkeypatch):
    model, ids, results = make_classifier(), torch.randint(50, (3, 40)), []
    for piece_tokens in (10, 10_000):
        monkeypatch.setattr("workbench.models.layers._CPU_PIECE_TOKENS", piece_tokens)
        logits = model(ids, torch.tensor([40, 7, 31]))
        results.append([logits, *torch.autograd.grad(logits.sum(), list(model.parameters()))])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("norm", ["batch", "layer"])
def test_a_batch_of_one_text_trains(make_classifier, norm):
    model = make_classifier(norm=norm).train()
    model(torch.tensor([[5]]), torch.tensor([1]))[0, 0].backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
