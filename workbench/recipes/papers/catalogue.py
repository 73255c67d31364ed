"""Every recipe, by name."""

from difflib import get_close_matches
from typing import Any

from workbench.errors import WorkbenchError
from workbench.recipes.papers import awd_lstm, multifit, own, ulmfit
from workbench.recipes.papers.recipe import Recipe


def recipes() -> dict[str, Recipe]:
    listed = [
        *(make() for make in (own.imdb_cpu, own.trec_cpu, own.ptb_cpu, own.trec_ablation_cpu, own.germeval_cpu)),
        own.wikitext2_fast(),
        awd_lstm.awd_lstm_ptb(),
        awd_lstm.awd_lstm_wikitext2(),
        awd_lstm.qrnn_ptb(),
        awd_lstm.qrnn_wikitext2(),
        awd_lstm.adam_wikitext2(),
        *map(ulmfit.ulmfit, ulmfit.DATA_SETS),
        *map(ulmfit.ablation, ("imdb", "trec", "ag-news")),
        ulmfit.low_shot(),
        multifit.multifit(),
        multifit.zero_shot(),
    ]
    return {each.about.name: each for each in listed}


def recipe(name: str, **changes: Any) -> Recipe:
    """A recipe's settings, for `reproduce`. `lr=...` changes every stage, and `pretrain_lr=...` only that one."""
    known = recipes()
    if name not in known:
        guess = get_close_matches(name, known, 1, cutoff=0)[0]
        raise WorkbenchError(f"there is no recipe {name!r}; did you mean {guess!r}? `workbench reproduce` lists them")
    return known[name].override(**changes)
