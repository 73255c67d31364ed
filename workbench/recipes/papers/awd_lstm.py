"""AWD-LSTM and its QRNN (Merity, Keskar and Socher 2017), and the 90-epoch Adam recipe."""

from dataclasses import replace

from workbench.recipes.papers.recipe import About, LanguageRecipe
from workbench.recipes.settings import PLAIN_LANGUAGE_STEP, Pretraining

_FIGURES = ("valid_perplexity", "perplexity", "cache_perplexity", "dynamic_perplexity")
_DIFFERENCES = (
    "The vocabulary has <pad> as one more word.",
    "Each epoch after the first starts at another place in the text.",
    "The fine-tuning pass ends after five epochs without a gain.",
    "Dynamic evaluation takes its gradient sizes from 200,000 training tokens. Settings that the source does "
    "not give are tuned on 10,000 validation tokens.",
)
_CACHES = {"ptb": (500, 1.0, 0.1), "wikitext-2": (3785, 0.662, 0.1279)}

_PLAIN = Pretraining(
    **PLAIN_LANGUAGE_STEP,
    preset="paper",
    hidden=1150,
    schedule="constant",
    wd=1.2e-6,
    decouple_wd=False,
    variable_bptt=True,
    keep_best=True,
    drop_embedding=0.1,
    drop_input=0.4,
    drop_weight=0.5,
    drop_output=0.4,
)
_LSTM = replace(_PLAIN, optimizer="sgd", lr=30, nt_asgd=True)
_QRNN = replace(_LSTM, encoder="qrnn", layers=4, hidden=1550, drop_weight=0.1)


def _recipe(
    name: str, corpus: str, training: Pretraining, dynamic: tuple[int, float, float], published: tuple[float, ...]
) -> LanguageRecipe:
    window, theta, weight = _CACHES[corpus]
    return LanguageRecipe(
        about=About(
            name=name,
            data=corpus,
            hardware="a GPU",
            time="hours",
            source="salesforce/awd-lstm-lm after its fine-tuning pass, and Krause et al. 2018",
            published=dict(zip(_FIGURES, published, strict=True)),
            differences=_DIFFERENCES,
        ),
        corpus=corpus,
        pretrain=replace(training, averaging_epochs=training.epochs or 0),
        cache_window=window,
        cache_theta=theta,
        cache_weight=weight,
        dynamic_segment=dynamic[0],
        dynamic_rate=dynamic[1],
        dynamic_decay=dynamic[2],
    )


def awd_lstm_ptb() -> LanguageRecipe:
    training = replace(_LSTM, epochs=500, batch_size=20, drop_hidden=0.25)
    return _recipe("awd-lstm-ptb", "ptb", training, (5, 5e-5, 0.002), (58.8, 56.5, 52.5, 51.1))


def awd_lstm_wikitext2() -> LanguageRecipe:
    training = replace(_LSTM, epochs=750, batch_size=80, drop_input=0.65, drop_hidden=0.2)
    recipe = _recipe("awd-lstm-wikitext2", "wikitext-2", training, (20, 0, 0), (67.4, 64.7, 50.6, 44.3))
    return replace(recipe, dynamic_rate=None, dynamic_decay=None)


def qrnn_ptb() -> LanguageRecipe:
    training = replace(_QRNN, epochs=550, batch_size=20, drop_hidden=0.3, clip=0.2)
    return _recipe("qrnn-ptb", "ptb", training, (20, 1.2e-4, 0.02), (59.1, 56.7, 52.6, 50.5))


def qrnn_wikitext2() -> LanguageRecipe:
    training = replace(_QRNN, epochs=500, batch_size=40, drop_hidden=0.2)
    return _recipe("qrnn-wikitext2", "wikitext-2", training, (20, 1.2e-4, 0.008), (68.5, 65.9, 52.1, 44.0))


def adam_wikitext2() -> LanguageRecipe:
    return LanguageRecipe(
        about=About(
            name="adam-wikitext2",
            data="wikitext-2",
            hardware="a GPU",
            time="an hour",
            source="sgugger/Adam-experiments",
            published={"valid_perplexity": 68.7, "perplexity": 65.5},
            differences=_DIFFERENCES[:2],
        ),
        corpus="wikitext-2",
        pretrain=replace(
            _PLAIN,
            epochs=90,
            lr=5e-3,
            schedule="trapezoid",
            batch_size=100,
            clip=0.12,
            alpha=3,
            beta=1.5,
            drop_input=0.6,
            drop_hidden=0.2,
        ),
        dynamic=False,
    )
