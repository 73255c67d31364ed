"""ULMFiT (Howard and Ruder 2018), with the settings of its released scripts."""

from dataclasses import replace
from typing import Any

from workbench.recipes.papers.recipe import About, SweepRecipe, TransferRecipe
from workbench.recipes.settings import PLAIN_LANGUAGE_STEP, PLAIN_STEP, Classifying, Finetuning, Pretraining

_SOURCE = "Howard and Ruder 2018"
_DIFFERENCES = (
    "The tokens are Moses', with their case, and not spaCy's.",
    "The sampled softmax also holds each batch's targets, and corrects for each word's chance.",
    "The numbers of fine-tuning and classifier epochs are our choice.",
    "A tenth of the training rows is held out for validation, and no stage reads the test texts.",
)
_ACCURACIES = {"imdb": 0.954, "trec": 0.964, "ag-news": 0.9499, "dbpedia": 0.992}
_ACCURACIES |= {"yelp-polarity": 0.9784, "yelp-full": 0.7002}
DATA_SETS = tuple(_ACCURACIES)

# Each ablation's changes, and its validation error in % on IMDb, TREC-6 and AG.
_FLAT = {"classify_schedule": "constant", "classify_rate_factor": 1}
ABLATIONS: dict[str, tuple[dict[str, Any], tuple[float, float, float]]] = {
    "full method": ({}, (5.00, 5.69, 5.38)),
    "no pretraining": ({"corpus": None, "pretrained": None}, (5.63, 10.67, 5.52)),
    "no LM fine-tuning": ({"finetune": None}, (6.99, 6.38, 6.09)),
    "classifier from scratch": ({"finetune": None, "from_scratch": True}, (9.93, 13.36, 6.81)),
    "all layers at once": (_FLAT | {"unfreezing": "none"}, (6.87, 6.86, 5.81)),
    "last layer only": (_FLAT | {"unfreezing": "never"}, (6.49, 16.09, 8.38)),
    "gradual unfreezing": (_FLAT, (6.37, 6.86, 5.81)),
    "unfreezing and discriminative rates": ({"classify_schedule": "constant"}, (5.39, 5.86, 6.04)),
}


def published_ablations(data: str) -> dict[str, float]:
    column = ("imdb", "trec", "ag-news").index(data)
    return {f"{name}: valid_accuracy": round(1 - errors[column] / 100, 4) for name, (_, errors) in ABLATIONS.items()}


def ulmfit(data: str) -> TransferRecipe:
    language: dict[str, Any] = dict(PLAIN_LANGUAGE_STEP, momentum=0.8, rising=0.1, wd=1e-7, clip=0.3)
    sampled: dict[str, Any] = {**language, "samples": 15_000}
    return TransferRecipe(
        about=About(
            name=f"ulmfit-{data}",
            data=f"wikitext-103, {data}",
            hardware="a GPU",
            time="a day",
            source=_SOURCE,
            published={"accuracy": _ACCURACIES[data]},
            differences=_DIFFERENCES,
        ),
        corpus="wikitext-103",
        train=f"{data}:train",
        test=f"{data}:test",
        unlabelled="imdb:unsup" if data == "imdb" else None,
        pretrain=Pretraining(
            **sampled,
            preset="paper",
            hidden=1150,
            epochs=12,
            lr=1e-3,
            rate_shares=(1 / 6, 1 / 3, 1, 1),
            drop_mult=0.5,
        ),
        finetune=Finetuning(**language, epochs=15, lr=4e-3, rate_shares=(1 / 6, 1 / 3, 1, 1 / 2), drop_mult=1),
        classify=Classifying(
            **PLAIN_STEP,
            epochs=14,
            lr=1e-2,
            rate_factor=2.6,
            ratio=8,
            frozen_rising=1 / 3,
            rising=1 / 8,
            momentum=0.8,
            drop_mult=1,
            clip=25,
            wd=1e-6,
            norm="batch",
            bptt=70,
            reuse_features=False,
            keep_best=True,
        ),
        both_directions=True,
    )


def ablation(data: str) -> SweepRecipe:
    about: dict[str, Any] = {"name": f"ulmfit-ablation-{data}", "published": published_ablations(data)}
    return _sweep(data, about | {"source": f"{_SOURCE}, from second-hand accounts"}, ablations=True)


def low_shot() -> SweepRecipe:
    about: dict[str, Any] = {
        "name": "ulmfit-low-shot",
        "published": {},
        "source": f"{_SOURCE}, which gives a curve and no table",
    }
    return _sweep("imdb", about, label_counts=(100, 200, 500, 1000, 2000, 5000, 10_000, 20_000))


def _sweep(data: str, about: dict[str, Any], **changes: Any) -> SweepRecipe:
    full = ulmfit(data)
    changes |= {"about": replace(full.about, time="days", **about), "both_directions": False}
    return SweepRecipe(**vars(full) | changes)
