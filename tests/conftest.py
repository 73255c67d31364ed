import json
import os
import string
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import settings

import workbench as wb
from workbench.cli import main
from workbench.models.language_model import LanguageModel
from workbench.models.text_model import Reading
from workbench.recipes.sample import write_sample
from workbench.recipes.task_sample import write_task_sample

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("WORKBENCH_DATA", raising=False)
        patch.setenv("MPLBACKEND", "agg")
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def write(tmp_path):
    def write(contents, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("sample"))


@pytest.fixture(scope="session")
def wiki(sample):
    return wb.read_splits(sample / "wiki")


@pytest.fixture(scope="session")
def reviews(sample):
    return wb.read_imdb(sample / "train.csv")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `workbench demo` writes."""
    folder = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def make_model():
    """A random language model whose weights are large enough for its context to matter."""

    def make_model(n_words=50, dropouts=None, backwards=False, layers=2):
        reading = Reading(wb.Vocab(f"w{index}" for index in range(3, n_words)), wb.Whitespace(), backwards)
        model = LanguageModel(reading, wb.Shape(embedding=12, hidden=20, layers=layers), dropouts or wb.Dropouts())
        with torch.no_grad():
            model.encoder.embedding.weight.mul_(15)
            model.decoder.bias.normal_()
            for layer in model.encoder.layers:
                layer.input_weight.mul_(3)
        return model

    return make_model


@pytest.fixture
def make_fastai_model():
    from fastai.text.all import AWD_LSTM, awd_lstm_lm_config, get_language_model

    def make_fastai_model(drop_mult=1.0, **changes):
        config = awd_lstm_lm_config | {"emb_sz": 12, "n_hid": 20, "n_layers": 3} | changes
        model = get_language_model(AWD_LSTM, 50, config, drop_mult)
        model[0].encoder.weight.data.mul_(15)
        return model

    return make_fastai_model


@pytest.fixture
def random_ids():
    return lambda n, n_words=50: np.random.default_rng(n).integers(n_words, size=n)


@pytest.fixture
def plain_losses():
    """The reference: the whole stream in one call, then `cross_entropy`."""

    @torch.no_grad()
    def plain_losses(model, ids):
        ids = torch.tensor(np.array(ids)).long()
        model.eval().reset()
        logits = model(ids[None, :-1])
        logits = logits[0] if isinstance(logits, tuple) else logits
        return torch.nn.functional.cross_entropy(logits[0].double(), ids[1:], reduction="none").numpy()

    return plain_losses


@pytest.fixture
def cli(capsys):
    def cli(*arguments, status=0):
        capsys.readouterr()
        returned = main([os.fspath(each) if isinstance(each, os.PathLike) else str(each) for each in arguments])
        out, err = capsys.readouterr()
        assert returned == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None)

    return cli


@pytest.fixture(scope="session")
def bert_tokenizer(reviews):
    """BERT's kind of tokenizer, with the sample's commonest words, and letters for the rest."""
    from transformers import BertTokenizer

    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase + string.digits]
    words = [word.lower() for word in wb.Vocab.build(reviews, 70) if word.isalpha()]
    tokens = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *letters, *words])
    return BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


@pytest.fixture(scope="session")
def bert(bert_tokenizer, tmp_path_factory):
    """The folder of a tiny BERT with random weights."""
    from transformers import BertConfig, BertForPreTraining

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(bert_tokenizer), max_position_embeddings=96, initializer_range=0.1, **sizes)
    folder = tmp_path_factory.mktemp("bert")
    BertForPreTraining(config).save_pretrained(folder), bert_tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def task_files(tmp_path_factory):
    return write_task_sample(tmp_path_factory.mktemp("tasks"))


@pytest.fixture
def make_hf_tokenizer():
    """A Hugging Face tokenizer for the words `w3` to `w49`."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    def make_hf_tokenizer(needs_begin=False):
        words = ["[UNK]", "<s>", "</s>", *(f"w{index}" for index in range(3, 50))]
        core = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "[UNK]"))
        core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        if needs_begin:
            core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
        return PreTrainedTokenizerFast(tokenizer_object=core, unk_token="[UNK]", bos_token="<s>", eos_token="</s>")

    return make_hf_tokenizer
