"""A user's script, run alone or under torchrun by test_distributed.py: two_ranks.py SAMPLE TASKS BERT OUT."""

import os
import sys
from pathlib import Path

import torch
from fastai.text import all as fastai

import workbench as wb


class Stop(Exception):
    pass


def run(sample, tasks, bert, out):
    wiki, reviews = wb.read_splits(sample / "wiki"), wb.read_imdb(sample / "train.csv")
    exact = {"preset": "tiny", "drop_mult": 0, "precision": "float32", "opt_func": fastai.SGD}
    results = {}

    # Odd sizes: the ranks get unequal shares, and the last batch of texts has none for the second rank.
    torch.manual_seed(0)
    dls = wb.lm_dataloaders(wiki.train[:40], wiki.valid, batch_size=5, bptt=30, device="cpu")
    lm = wb.lm_learner(dls, samples=0, **exact)
    dls = wb.classifier_dataloaders(reviews.sample(16), reviews.sample(11), batch_size=5, device="cpu")
    torch.manual_seed(0)
    classifier = wb.classifier_learner(dls, head=wb.Head(dropout=0), **exact)
    for name, learn in [("lm", lm), ("classifier", classifier)]:
        for first_unfrozen in (-1, 0):
            learn.freeze_to(first_unfrozen)
            learn.fit(1, 0.1, cbs=[fastai.GradientAccumulation(6)] if first_unfrozen == 0 else [])
        results[name] = [learn.model.state_dict(), torch.tensor(learn.recorder.values[-1][1:]), learn.get_preds()[0]]

    torch.manual_seed(0)
    tags, no_dropout = wb.read_conll(tasks / "tagging-train.conll")[:16], wb.Dropouts().scaled(0)
    options = {"batch_size": 5, "precision": "float32", "opt_func": fastai.SGD, "device": "cpu"}
    tagger = wb.task_learner(lm, tags, tags, dropouts=no_dropout, **options)
    torch.manual_seed(0)
    student = wb.task_learner(bert, reviews[:16], reviews[:4], task="distillation", teacher=bert, layers=1, **options)
    for module in student.modules():
        module.p = 0.0  # dropout
    for name, learn in [("tagger", tagger), ("student", student)]:
        learn.fit(1, 0.1)
        results[name] = [learn.model.state_dict(), torch.tensor(learn.recorder.values[-1][1:])]

    results["loaded"] = wb.load(wb.save(lm, out / "lm")).model.state_dict()

    def with_dropout(folder, stop_at=None):
        def maybe_stop(callback):
            if callback.n_steps == stop_at:
                raise Stop("stop")

        torch.manual_seed(0)
        cbs = [wb.Checkpoint(out / folder, resume=True, seconds=0), fastai.Callback(before_batch=maybe_stop)]
        learn = wb.lm_learner(lm.dls, preset="tiny", cbs=cbs)
        learn.fit_slanted(2, 1e-2)
        return learn.model.state_dict()

    try:
        with_dropout("stopped", stop_at=3)
    except Stop:
        results["resumed"], results["alone"] = with_dropout("stopped"), with_dropout("alone")
    torch.save(results, out / f"rank-{os.environ.get('RANK', 'none')}.pt")


if __name__ == "__main__":
    run(*map(Path, sys.argv[1:]))
