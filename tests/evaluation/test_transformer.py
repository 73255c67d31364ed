import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, Gemma2Config, GPT2Config

import workbench as wb

SIZES = {"vocab_size": 50, "num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 16}
SIZES |= {"max_position_embeddings": 16, "initializer_range": 0.5, "bos_token_id": 1, "eos_token_id": 2}
CONFIGS = {
    "gpt2": GPT2Config(**SIZES),
    "capped logits": Gemma2Config(
        **SIZES, num_key_value_heads=1, head_dim=8, intermediate_size=8, final_logit_softcapping=1.0
    ),
}


def words(ids):
    return " ".join(f"w{index}" for index in ids)


@torch.no_grad()
def one_by_one(model, ids, size, stride, begin):
    """Each target's loss from the first window that can predict it."""
    room, losses = size - len(begin), []
    for position in range(0 if begin else 1, len(ids)):
        start = max(0, -(-(position - room) // min(stride, room))) * min(stride, room)
        logits = model.eval()(torch.tensor([[*begin, *ids[start:position]]])).logits[0, -1]
        losses.append(-logits.log_softmax(0)[ids[position]].item())
    return losses


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize(("n_tokens", "stride"), [(2, 8), (17, 16), (18, 16), (70, 16), (70, 5)])
@pytest.mark.parametrize("needs_begin", [False, True])
def test_every_token_is_a_target_once(make_hf_tokenizer, random_ids, name, n_tokens, stride, needs_begin):
    model, ids = AutoModelForCausalLM.from_config(CONFIGS[name]), (random_ids(n_tokens, 47) + 3).tolist()
    score = wb.validate(model, words(ids), stride=stride, tokenizer=make_hf_tokenizer(needs_begin), per_token=True)
    assert model.training
    assert score.n_targets == n_tokens - (not needs_begin)
    np.testing.assert_allclose(score.token_losses, one_by_one(model, ids, 16, stride, [1] * needs_begin), atol=1e-4)


def test_ids_documents_and_mistakes(make_hf_tokenizer):
    model, tokenizer = AutoModelForCausalLM.from_config(CONFIGS["gpt2"]), make_hf_tokenizer()
    assert wb.validate(model, [3, 4, 5]).loss == wb.validate(model, "w3 w4 w5", tokenizer=tokenizer).loss
    with_begin = {"tokenizer": make_hf_tokenizer(needs_begin=True)}
    assert wb.validate(model, [1, 3, 4], **with_begin).loss == wb.validate(model, "w3 w4", **with_begin).loss
    table = wb.validate(model, ["w9 w8", "", "w3 w4 w5"], tokenizer=tokenizer, per_document=True).documents
    assert table.n_targets.tolist() == [1, 0, 2]
    assert table.loss[2] == pytest.approx(wb.validate(model, [3, 4, 5]).loss)
    for options, message in [({"stride": 17}, "stride must"), ({"bptt": 17}, "context of 16"), ({"lanes": 2}, "lanes")]:
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.validate(model, [3, 4], **options)
    with pytest.warns(wb.Notice, match="word-level"):
        assert not wb.validate(model, "w3 @-@ <unk> w4", tokenizer=tokenizer).comparable


def test_the_command_compares_models_on_one_count(make_hf_tokenizer, make_model, tmp_path, write, cli):
    AutoModelForCausalLM.from_config(CONFIGS["gpt2"]).save_pretrained(tmp_path / "hf")
    make_hf_tokenizer().save_pretrained(tmp_path / "hf")
    arguments = ["perplexity", tmp_path / "hf", wb.save(make_model(), tmp_path / "ours"), write("w3 w4\nw5\n", "a.txt")]
    results = cli(*arguments, "--stride", 4, "--json").json["models"]
    assert [(each["n_targets"], each["n_words"], each["n_bytes"], each["comparable"]) for each in results] == [
        (2, 5, 9, True),
        (4, 5, 9, True),
    ]
    assert len(cli(*arguments).out.splitlines()) == 3
