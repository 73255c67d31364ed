import copy
import sys

import pytest
import torch
from torch import nn

import workbench as wb

GRU_SOURCE = """
from torch import nn

import workbench as wb


class GRU(wb.Layer):
    def __init__(self, input_size, size):
        super().__init__(input_size, size)
        self.gru = nn.GRU(input_size, size, batch_first=True)

    def forward(self, inputs, state):
        outputs, hidden = self.gru(inputs, state[0][None])
        return outputs, (hidden[0],)
"""


@pytest.fixture
def gru(write, tmp_path, monkeypatch):
    """The name of a layer in a module of the working folder."""
    write(GRU_SOURCE, "my_layers.py")
    monkeypatch.chdir(tmp_path)
    yield "my_layers:GRU"
    sys.modules.pop("my_layers", None)


class Bigram(wb.Encoder):
    def __init__(self, vocab_size, shape, dropouts):
        super().__init__(vocab_size, shape, dropouts)
        self.mix = nn.Linear(shape.embedding, shape.embedding)

    def forward(self, ids, state):
        return self.mix(self.embedding(ids)), state


class Trigram(Bigram):
    def initial_state(self, batch_size):
        return (torch.zeros(batch_size, 1, dtype=torch.long, device=self.embedding.weight.device),)

    def forward(self, ids, state):
        previous = torch.cat([state[0], ids[:, :-1]], 1)
        return self.mix(self.embedding(previous)) + self.embedding(ids), (ids[:, -1:],)


def faulty(fault):
    class Faulty(Trigram):
        calls = 0

        def forward(self, ids, state):
            outputs, next_state = super().forward(ids, state)
            self.calls += 1
            return fault(self, outputs, state, next_state)

    return Faulty


@pytest.mark.parametrize("encoder", ["lstm", "qrnn", Bigram, Trigram])
def test_sound_encoders_pass_the_check_and_leave_the_random_state_alone(encoder):
    before = torch.get_rng_state()
    errors = wb.check_encoder(encoder)
    assert {"causality", "carried_state", "batch_independence", "exact_lanes"} <= errors.keys()
    assert max(errors.values()) < 2e-5 and torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda self, outputs, old, new: (outputs + 0.01 * outputs.roll(-1, 1), new), "looks ahead"),
        (lambda self, outputs, old, new: (outputs, old), "carried state"),
        (lambda self, outputs, old, new: (outputs - outputs.mean(0) / 10, new), "batch independence"),
        (lambda self, outputs, old, new: (outputs * self.calls, new), "repeatable"),
        (lambda self, outputs, old, new: (outputs[:, :, 1:], new), "outputs of shape"),
        (lambda self, outputs, old, new: (outputs, (new[0].T,)), "batch of 3 first"),
    ],
)
def test_a_faulty_encoder_is_rejected_before_it_trains(fault, message, wiki):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.check_encoder(faulty(fault))
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.lm_learner(wb.lm_dataloaders(wiki.train, wiki.valid), preset="tiny", encoder=faulty(fault))


@pytest.mark.parametrize("encoder", [Bigram, Trigram])
def test_a_whole_encoder_trains_saves_and_classifies(encoder, wiki, reviews, tmp_path, plain_losses):
    learn = wb.lm_learner(wb.lm_dataloaders(wiki.train, wiki.valid, batch_size=8), preset="tiny", encoder=encoder)
    learn.fit(1, 3e-2)
    lm = wb.load(wb.save(learn, tmp_path / "lm"), encoder=encoder)
    expected = plain_losses(lm.model, lm.vocab.encode(wiki.valid).flat).mean()
    assert wb.validate(lm, wiki.valid, lanes=5).loss == pytest.approx(expected, abs=1e-5)
    assert learn.recorder.values[-1][1] == pytest.approx(expected, abs=1e-5)
    classifier = wb.classifier_learner(wb.classifier_dataloaders(reviews), lm)
    classifier.unfreeze()
    classifier.fit(4, 1e-2)
    assert classifier.recorder.values[-1][2] > 0.9


def test_a_layer_inherits_weight_dropout(gru, wiki):
    only_weights = wb.Dropouts(embedding=0, input=0, hidden=0, output=0, weight=0.5)
    model = wb.lm_learner(
        wb.lm_dataloaders(wiki.train, wiki.valid, device="cpu"), encoder=gru, dropouts=only_weights
    ).model
    ids, state = torch.randint(50, (2, 9)), model.encoder.initial_state(2)
    first, second = (model.encoder(ids, state)[0] for _ in range(2))
    first.sum().backward()
    assert not torch.equal(first, second)
    assert (model.encoder.layers[0].gru.weight_hh_l0.grad == 0).float().mean() == pytest.approx(0.5, abs=0.02)
    twin = copy.deepcopy(model).eval()
    assert torch.equal(twin.encoder(ids, state)[0], model.eval().encoder(ids, state)[0])


def test_a_gru_from_outside_pretrains_resumes_validates_and_classifies(gru, cli, sample, monkeypatch):
    from workbench.training.checkpoint import Checkpoint

    def pretrain(out, *more, status=0):
        options = ["--preset", "tiny", "--encoder", gru, "--epochs", 2, "--batch-size", 16, "--device", "cpu"]
        return cli("pretrain", sample / "wiki", "--out", out, *options, *more, status=status)

    def interrupt(self, write=Checkpoint.after_epoch):
        write(self)
        raise KeyboardInterrupt

    whole = pretrain("whole", "--json").json
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "after_epoch", interrupt)
        pretrain("lm", status=130)
    assert pretrain("lm", "--resume", "--json").json["resumed_from_step"] == whole["steps"] // 2
    scored = cli("perplexity", "lm", sample / "wiki/wiki.test.tokens", "--encoder", gru, "--json").json
    assert scored["loss"] == whole["loss"]
    options = ["--test", sample / "test.csv", "--json"]
    assert cli("classify", "lm", sample / "train.csv", "--out", "c", "--encoder", gru, *options).json["accuracy"] > 0.85

    del sys.modules["my_layers"]
    assert "--encoder" in cli("predict", "c", sample / "test.csv", status=1).err
    assert "my_layers" not in sys.modules
    assert "was not trained with qrnn" in cli("predict", "c", sample / "test.csv", "--encoder", "qrnn", status=1).err


@pytest.mark.parametrize(
    ("name", "message"), [("gru", "lstm, qrnn"), ("nowhere:X", "cannot import"), ("os:getcwd", "subclass")]
)
def test_a_wrong_encoder_name_is_one_line(name, message, cli, sample, tmp_path):
    assert message in cli("pretrain", sample / "wiki", "--out", tmp_path, "--encoder", name, status=1).err


def test_a_pretrained_models_encoder_cannot_be_changed(cli, demo, sample, tmp_path):
    failure = cli("classify", demo / "lm", sample / "train.csv", "--out", tmp_path, "--encoder", "qrnn", status=1)
    assert "encoder is lstm" in failure.err


@pytest.mark.parametrize("encoder", ["lstm", "qrnn"])
def test_the_hidden_size_for_a_budget_is_the_largest_that_fits(encoder, random_ids):
    def count(hidden):
        shape = wb.Shape(embedding=32, hidden=hidden, layers=2, encoder=encoder)
        return sum(
            p.numel()
            for p in wb.lm_learner(wb.lm_dataloaders(random_ids(999), random_ids(9)), preset=shape).parameters()
        )

    hidden = wb.shape_for_budget(100_000, 50, "tiny", encoder=encoder).hidden
    assert count(hidden) <= 100_000 < count(hidden + 1)
    assert wb.shape_for_budget(100_000, 50, "tiny", encoder=encoder, multiple_of=16).hidden == hidden // 16 * 16
    with pytest.raises(wb.WorkbenchError, match="raise the budget"):
        wb.shape_for_budget(100, 50)
