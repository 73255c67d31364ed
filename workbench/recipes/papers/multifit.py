"""MultiFiT (Eisenschlos et al. 2019), for any language with a prepared corpus."""

from dataclasses import replace
from typing import Any

from workbench.recipes.papers.recipe import About, TransferRecipe
from workbench.recipes.settings import (
    PLAIN_LANGUAGE_STEP,
    PLAIN_STEP,
    Classifying,
    Finetuning,
    Pretraining,
    Subwords,
    Tokenizing,
)

_MLDOC = {"de": 0.959, "es": 0.9607, "fr": 0.9477, "it": 0.9025, "ja": 0.9003, "ru": 0.8765, "zh": 0.9252}
_DROPOUTS = {"drop_output": 0.25, "drop_hidden": 0.1, "drop_input": 0.2, "drop_embedding": 0.02, "drop_weight": 0.15}
_CYCLE: dict[str, Any] = {"schedule": "one-cycle", "rising": 0.3, "clip": 0.12}


def multifit() -> TransferRecipe:
    def dropouts(scale: float) -> dict[str, Any]:
        return {name: rate * scale for name, rate in _DROPOUTS.items()}

    language = PLAIN_LANGUAGE_STEP | _CYCLE
    return TransferRecipe(
        about=About(
            name="multifit",
            data="your --corpus, --lang, --train and --test",
            hardware="a GPU",
            time="a day",
            source="Eisenschlos et al. 2019",
            published={f"accuracy on MLDoc, {lang}": accuracy for lang, accuracy in _MLDOC.items()},
            differences=("A tenth of the training rows is held out for validation, unless the file marks some.",),
        ),
        corpus=None,
        train=None,
        test=None,
        required=("corpus", "train"),
        tokenizing=Tokenizing(tokenizer="sentencepiece", lang=""),
        subwords=Subwords(after="multifit"),
        pretrain=Pretraining(
            **language | dropouts(0),
            preset="paper",
            encoder="qrnn",
            layers=4,
            hidden=1550,
            epochs=10,
            lr=5e-3,
            batch_size=50,
        ),
        finetune=Finetuning(
            **language | dropouts(0.3),
            frozen_epochs=1,
            frozen_lr=1e-2,
            epochs=20,
            lr=1e-3,
            batch_size=20,
            rate_factor=1,
        ),
        classify=Classifying(
            **PLAIN_STEP | _CYCLE | dropouts(0.5),
            unfreezing="none",
            epochs=8,
            lr=2e-2,
            rate_factor=(2 * 2.6**4) ** (1 / 5),  # six groups, from 1e-2 / 2.6^4 up to 2e-2
            batch_size=18,
            label_smoothing=0.1,
            norm="batch",
            bptt=70,
        ),
        smoothing_per_class=True,
    )


def zero_shot() -> TransferRecipe:
    full = multifit()
    differences = ("The validation rows have the teacher's labels too.",)
    data = f"{full.about.data}, and a --teacher file"
    about = replace(full.about, name="multifit-zero-shot", data=data, published={}, differences=differences)
    return replace(full, about=about, required=(*full.required, "teacher"))
