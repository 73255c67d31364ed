"""demo, pretrain, finetune, classify and ulmfit."""

import tempfile
from pathlib import Path
from typing import Any

import workbench as wb
from workbench.cli.options import (
    Arguments,
    Parser,
    add_command,
    add_encoder_option,
    add_settings,
    given,
    run_output,
    settings_from,
)
from workbench.cli.printing import print_result
from workbench.cli.task_commands import finetune_transformer
from workbench.errors import WorkbenchError, refuse_settings
from workbench.pretrained import FASTAI_MODELS, is_hugging_face
from workbench.readers.records import Layout
from workbench.recipes.settings import Classifying, Finetuning, Output, Pretraining, Subwords, Tokenizing

_CORPUS_HELP = "a folder with train and valid files, or wikitext-2, wikitext-103 or ptb"
_LM_HELP = "a language model's folder, or wt103-fwd or wt103-bwd for fastai's"
_SHAPE_OPTIONS = ("preset", "embedding", "hidden", "layers", "backwards")
_STEP_OPTIONS = ("epochs", "seed", "precision", "optimizer", "device")
_FOR_ALL_STAGES = (*_STEP_OPTIONS, *_SHAPE_OPTIONS, "encoder", "labels", "balanced")


def register(commands: Any) -> None:
    parser = add_command(commands, demo)
    parser.add_argument("--out", help="the run's folder (default: a new one in runs/)")
    add_settings(parser, Output, "output")

    parser = add_command(commands, pretrain)
    parser.add_argument("corpus", metavar="CORPUS", help=_CORPUS_HELP)
    add_settings(parser, Pretraining, "training")
    _add_shared(parser, layout=["encoding"])

    parser = add_command(commands, finetune)
    parser.add_argument("lm", metavar="LM", help=f"{_LM_HELP}; or a Hugging Face causal model")
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="text to adapt to; validation rows come from the first"
    )
    parser.add_argument("--limit", type=int, metavar="N", help="train on a seeded sample of this many texts")
    add_settings(parser, Finetuning, "training")
    add_encoder_option(parser)
    _add_shared(parser)

    parser = add_command(commands, classify)
    parser.add_argument("lm", metavar="LM", help=_LM_HELP)
    _add_labelled(parser)
    add_settings(parser, Classifying, "training")
    add_encoder_option(parser)
    _add_shared(parser)

    parser = add_command(commands, ulmfit)
    parser.add_argument("corpus", metavar="CORPUS", help=f"{_CORPUS_HELP}; or {_LM_HELP}")
    _add_labelled(parser)
    parser.add_argument("--both-directions", action="store_true", help="add a backward model, and average the two")
    parser.add_argument("--unlabelled", metavar="FILE", action="append", default=[], help="more text for fine-tuning")
    parser.add_argument("--corpus-encoding", default=Layout.encoding, help="--encoding is for the other files")
    add_settings(parser, Pretraining, "all stages", only=_FOR_ALL_STAGES)
    add_settings(parser, Classifying, "few labels", only=["labels", "balanced"])
    for kind, prefix in [(Pretraining, "pretrain"), (Finetuning, "finetune"), (Classifying, "classify")]:
        add_settings(parser, kind, f"the {prefix} stage", f"{prefix}_", without=_FOR_ALL_STAGES[1:])
    _add_shared(parser)


def demo(arguments: Arguments) -> None:
    """Run all three stages of ULMFiT on a small synthetic sample."""
    from workbench.recipes.sample import run_demo

    with tempfile.TemporaryDirectory() as folder:
        print_result(run_demo(Path(folder), run_output(arguments, "demo")), arguments.json)


def pretrain(arguments: Arguments) -> None:
    """Train a language model from scratch."""
    settings = settings_from(arguments, Pretraining)
    corpus = _read_corpus(arguments, settings, settings_from(arguments, Layout).encoding)
    result = wb.pretrain(corpus.train, corpus.valid, _output(arguments), settings, test=corpus.test)
    print_result(result, arguments.json)


def finetune(arguments: Arguments) -> None:
    """Adapt a language model to your text. Labels are ignored."""
    from workbench.corpus.corpus import split_text

    if is_hugging_face(arguments.lm):
        return finetune_transformer(arguments, _output(arguments))
    settings, lm = settings_from(arguments, Finetuning), _load_lm(arguments)

    def read(tokenizer: Any) -> tuple[Any, Any]:
        corpora = [wb.read_texts(file, tokenizer, **given(arguments, Layout)) for file in arguments.files]
        text, valid = split_text(corpora, settings.seed)
        return text if arguments.limit is None else text.sample(arguments.limit, settings.seed), valid

    tokenizer = _target_tokenizer(arguments, lm.tokenizer, settings.seed, lambda raw: read(raw)[0])
    print_result(wb.finetune(lm, *read(tokenizer), _output(arguments), settings), arguments.json)


def classify(arguments: Arguments) -> None:
    """Train a classifier on top of a language model."""
    from workbench.recipes.seen_texts import split_for

    settings, lm = settings_from(arguments, Classifying), _load_lm(arguments)
    reviews, test = _read_labelled(arguments, lm.tokenizer, settings.seed)
    if arguments.folds is None:
        train, valid = split_for(lm, reviews.labelled(), settings.seed)
        result = wb.classify(lm, train, valid, _output(arguments), settings, test=test)
    else:
        result = wb.cross_validate(lm, reviews, _output(arguments), settings, folds=arguments.folds)
    print_result(result, arguments.json)


def ulmfit(arguments: Arguments) -> None:
    """Pretrain, fine-tune, and train a classifier: OUT/lm, OUT/finetuned and OUT/classifier."""
    from workbench.readers.corpora import read_unlabelled

    pretraining = settings_from(arguments, Pretraining, "pretrain_")
    if _is_model(arguments.corpus):
        unused = [name for name in vars(arguments) if name.startswith("pretrain_") or name in _SHAPE_OPTIONS]
        refuse_settings("a model that is pretrained already", **dict.fromkeys(unused, True))
        arguments.lm, arguments.encoder = arguments.corpus, pretraining.encoder
        corpus, inherited = arguments.corpus, _load_lm(arguments).tokenizer
    else:
        try:
            corpus = _read_corpus(arguments, pretraining, arguments.corpus_encoding)
        except WorkbenchError as error:
            raise WorkbenchError(str(error).replace("--encoding", "--corpus-encoding")) from error
        inherited = corpus.train.tokenizer
    reviews, test = _read_labelled(arguments, inherited, pretraining.seed)
    unlabelled = [read_unlabelled(file, reviews.tokenizer, **given(arguments, Layout)) for file in arguments.unlabelled]
    result = wb.ulmfit(
        corpus,
        reviews,
        _output(arguments),
        test=test,
        folds=arguments.folds,
        both_directions=arguments.both_directions,
        unlabelled=unlabelled,
        pretraining=pretraining,
        finetuning=settings_from(arguments, Finetuning, "finetune_"),
        classifying=settings_from(arguments, Classifying, "classify_"),
    )
    print_result(result, arguments.json)


def _add_labelled(parser: Parser) -> None:
    parser.add_argument("train", metavar="TRAIN", help="labelled texts; validation rows are split from them")
    scoring = parser.add_mutually_exclusive_group()
    scoring.add_argument("--test", help="labelled texts for the final score")
    scoring.add_argument("--folds", type=int, metavar="K", help="score by cross-validation over TRAIN")


def _add_shared(parser: Parser, layout: Any = ()) -> None:
    parser.add_argument("--out", required=True, help="the folder to write")
    add_settings(parser, Output, "output")
    add_settings(parser, Tokenizing, "tokenizing")
    add_settings(parser, Subwords, "with --tokenizer sentencepiece")
    add_settings(parser, Layout, "reading", only=layout)


def _output(arguments: Arguments) -> Output:
    return Output(arguments.out, **given(arguments, Output))


def _read_corpus(arguments: Arguments, settings: Pretraining, encoding: str) -> Any:
    from workbench.recipes.tokenizers import read_for_pretraining

    choice, subwords = settings_from(arguments, Tokenizing), settings_from(arguments, Subwords)
    return read_for_pretraining(arguments.corpus, choice, subwords, settings.seed, encoding)


def _target_tokenizer(arguments: Arguments, inherited: Any, seed: int, read_training_text: Any) -> Any:
    from workbench.recipes.tokenizers import target_tokenizer

    choice, subwords = settings_from(arguments, Tokenizing), settings_from(arguments, Subwords)
    return target_tokenizer(inherited, choice, subwords, seed, read_training_text)


def _read_labelled(arguments: Arguments, inherited: Any, seed: int) -> tuple[Any, Any]:
    def read(file: str, tokenizer: Any) -> Any:
        return wb.read_labelled(file, tokenizer, **given(arguments, Layout))

    tokenizer = _target_tokenizer(
        arguments, inherited, seed, lambda raw: read(arguments.train, raw).labelled().split(seed=seed)[0]
    )
    return read(arguments.train, tokenizer), read(arguments.test, tokenizer) if arguments.test else None


def _load_lm(arguments: Arguments) -> Any:
    from workbench.training.transfer import require_encoder

    lm = wb.load(arguments.lm, encoder=arguments.encoder)
    if not hasattr(lm.model, "encoder") or not hasattr(lm, "vocab"):
        raise WorkbenchError(f"{arguments.lm} is an ensemble or a task model; name a language model's folder")
    require_encoder(lm.model, arguments.encoder)
    return lm


def _is_model(name: str) -> bool:
    from workbench.saved.folder import WEIGHTS

    return name in FASTAI_MODELS or Path(name, WEIGHTS).expanduser().is_file()
