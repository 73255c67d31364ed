import json
import shutil
import statistics

import pytest

import workbench as wb
from workbench.recipes import transfer
from workbench.recipes.papers.catalogue import recipes
from workbench.recipes.papers.ulmfit import ABLATIONS


@pytest.mark.parametrize("name", recipes())
def test_every_recipe_runs_as_a_smoke_test_and_its_model_gives_its_figure_again(name, cli, sample, tmp_path):
    result = cli("reproduce", name, "--smoke", "--out", tmp_path, "--json").json
    assert "smoke run" in result["differences"][0] and result["published"] == recipes()[name].about.published
    if "perplexity" in result:
        assert wb.load(tmp_path / "lm").validate(sample / "wiki/wiki.test.tokens").perplexity == result["perplexity"]
        assert result["cache_perplexity"] > 1
    else:
        assert wb.load(tmp_path / "classifier").evaluate(sample / "test.csv").accuracy == result["accuracy"]
        assert wb.load(tmp_path / "lm").vocab


def test_the_list_has_a_recipe_a_line_and_says_what_was_never_run(cli):
    lines = {line.split()[0]: line for line in cli("reproduce").out.splitlines()}
    assert list(lines) == list(recipes())
    assert "GPU" in lines["awd-lstm-ptb"] and "never run" in lines["awd-lstm-ptb"] and "never" not in lines["ptb-cpu"]


def test_settings_are_overridden_by_stage_or_for_all(cli):
    recipe = wb.recipe("ulmfit-trec", classify_lr=0.5, lr=0.25, both_directions=False)
    assert (recipe.pretrain.lr, recipe.finetune.lr, recipe.classify.lr) == (0.25, 0.25, 0.5)
    typed = ["--classify-lr", "0.5", "--lr=0.25", "--no-both-directions", "--settings", "--json"]
    assert cli("reproduce", "ulmfit-trec", *typed).json == json.loads(json.dumps(recipe.settings()))
    assert wb.recipe("ulmfit-trec", finetune="none", rate_shares="1,0.5").pretrain.rate_shares == (1, 0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ptb-cpu", "--epoch", 1], "did you mean 'epochs'"),
        (["ptb-cpu", "--pretrain-hiden", 1], "did you mean 'pretrain_hidden'"),
        (["ptb-cpu", "--epochs", "many"], "whole number"),
        (["ptb-cpu", "--epochs", 0], "at least 1"),
        (["ptb-cpu", "stray"], "unexpected 'stray'"),
        (["ptb-gpu"], "did you mean 'ptb-cpu'"),
        (["multifit"], "--corpus"),
        (["multifit", "--corpus", "a", "--train", "b"], "set lang"),
        (["ptb-cpu", "--cache-weight", 2], "below 1"),
    ],
)
def test_a_mistake_is_one_line_with_the_remedy(cli, arguments, message):
    assert message in cli("reproduce", *arguments, status=1).err


def test_the_table_keeps_our_figures_apart_from_the_published_ones(tmp_path):
    result = wb.reproduce("adam-wikitext2", tmp_path, smoke=True, seeds=2, cache=False, clip=0.5)
    values = [run["perplexity"] for run in result["seeds"]]
    assert (result["perplexity"], result["perplexity_deviation"]) == (
        statistics.fmean(values),
        statistics.stdev(values),
    )
    row = next(line.split() for line in repr(result).splitlines() if line.startswith("perplexity"))
    assert row[1:] == [f"{result['perplexity']:.2f}", "±", f"{result['perplexity_deviation']:.2f}", "65.50"]
    assert "never run this recipe at full size" in repr(result) and "pretrain_clip was 0.5, not 0.12" in repr(result)
    assert wb.report(tmp_path).test_perplexity_deviation[0] == result["perplexity_deviation"]
    assert values[0] != values[1] and wb.load(tmp_path / "seed-1/lm")


def test_a_sweep_trains_shared_stages_once_and_resumes(tmp_path, monkeypatch):
    def run(folder, resume=False):
        return wb.reproduce("trec-ablation-cpu", wb.Output(tmp_path / folder, resume), smoke=True, label_counts=(10,))

    whole = run("whole")
    assert all(f"{name}: valid_accuracy" in whole for name in [*ABLATIONS, "10 labels, semi-supervised"])
    language_models = {
        str(path.relative_to(tmp_path / "whole")) for path in tmp_path.glob("whole/**/[lf][mi]*") if path.is_dir()
    }
    assert language_models == {
        "lm",
        "finetuned",
        "variants/no-pretraining/lm",
        "variants/10-labels-supervised/finetuned",
    }

    def interrupt(lm, train, valid, out, *more, classify=transfer.classify, **options):
        if "last-layer-only" in str(out.folder):
            raise KeyboardInterrupt
        return classify(lm, train, valid, out, *more, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(transfer, "classify", interrupt)
        run("stopped")
    written = (tmp_path / "stopped/classifier/weights.safetensors").stat().st_mtime_ns
    with pytest.raises(wb.WorkbenchError, match="already holds"):
        run("stopped")
    assert run("stopped", resume=True)["seeds"] == whole["seeds"]
    assert (tmp_path / "stopped/classifier/weights.safetensors").stat().st_mtime_ns == written


def test_the_data_folder_is_read_as_it_is_laid_out(sample, tmp_path):
    (tmp_path / "data/ptb").mkdir(parents=True)
    for split in ("train", "valid", "test"):
        shutil.copy(sample / f"wiki/wiki.{split}.tokens", tmp_path / f"data/ptb/ptb.{split}.txt")
    quick = {"embedding": 8, "hidden": 8, "epochs": 1, "dynamic_segment": 500}
    result = wb.reproduce("ptb-cpu", tmp_path / "run", data=tmp_path / "data", **quick)
    assert result["n_targets"] == wb.read_splits(sample / "wiki").test.n_tokens - 1
    assert len({result[f"{method}perplexity"] for method in ("", "cache_", "dynamic_")}) == 3


def test_the_zero_shot_stage_learns_the_teachers_labels_and_not_the_files(reviews, write, tmp_path):
    teacher = write("label,p(0)\n" + "".join(f"{1 - label},0.5\n" for label in reviews.labels), "teacher.csv")
    options = {"smoke": True, "teacher": str(teacher), "rows": None, "classify_epochs": 6, "layers": 2, "pieces": 200}
    assert wb.reproduce("multifit-zero-shot", tmp_path / "run", **options)["accuracy"] < 0.3
    with pytest.raises(wb.WorkbenchError, match="2 labels for the 400 texts"):
        wb.reproduce("multifit-zero-shot", tmp_path / "short", smoke=True, teacher=str(write("0\n1\n", "few.txt")))
