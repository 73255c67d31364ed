"""perplexity, predict and generate."""

from dataclasses import replace
from typing import Any

import workbench as wb
from workbench.cli.options import (
    Arguments,
    Parser,
    add_command,
    add_encoder_option,
    add_settings,
    add_task_file_options,
    given,
    settings_from,
)
from workbench.cli.printing import print_result, print_table
from workbench.errors import WorkbenchError, refuse_settings
from workbench.pretrained import is_hugging_face
from workbench.readers.records import Layout
from workbench.runs.tables import as_spreadsheet

_CACHE_OPTIONS = {"window": int, "theta": float, "weight": float}
_DYNAMIC_OPTIONS = {"segment": int, "rate": float, "decay": float, "eps": float}


def register(commands: Any) -> None:
    parser = add_command(commands, perplexity)
    parser.add_argument("models", metavar="MODEL", nargs="+", help="a model folder, or a Hugging Face causal model")
    parser.add_argument("file", metavar="FILE", help="read with each model's own tokenizer")
    parser.add_argument("--bptt", type=int, help="a transformer's window; for a recurrent model, it changes only speed")
    parser.add_argument("--stride", type=int, help="how far a transformer's window moves (default: half a window)")
    parser.add_argument("--cache", action="store_true", help="use the continuous cache")
    parser.add_argument("--dynamic", metavar="TRAIN", help="use dynamic evaluation, scaled by gradients on this text")
    parser.add_argument("--tune", metavar="VALID", help="search on this text for the settings that are not given")
    for method, options in [("cache", _CACHE_OPTIONS), ("dynamic", _DYNAMIC_OPTIONS)]:
        for name, kind in options.items():
            parser.add_argument(f"--{method}-{name}", type=kind, metavar="VALUE", help=f"a setting of --{method}")
    parser.add_argument("--per-token", action="store_true", help="add each token's loss to the JSON")
    parser.add_argument("--per-document", action="store_true", help="add each document's score, from a fresh state")
    _add_model_options(parser)
    add_settings(parser, Layout, "reading")

    parser = add_command(commands, predict)
    parser.add_argument("model", metavar="CLASSIFIER")
    parser.add_argument("file", metavar="FILE", help="a table, a text a line, or a folder; labels are not needed")
    add_task_file_options(parser)
    _add_model_options(parser)
    add_settings(parser, Layout, "reading")

    parser = add_command(commands, generate)
    parser.add_argument("model", metavar="LM")
    parser.add_argument("prompt", metavar="PROMPT")
    parser.add_argument("--tokens", type=int, default=50, help="how many to add (default: 50)")
    parser.add_argument("--temperature", type=float, default=1.0, help="0 always takes the likeliest (default: 1)")
    parser.add_argument("--top-k", type=int, help="draw from this many of the likeliest")
    parser.add_argument("--top-p", type=float, default=1.0, help="draw from the likeliest that add up to this")
    parser.add_argument("--seed", type=int)
    _add_model_options(parser)


def _add_model_options(parser: Parser) -> None:
    parser.add_argument("--device", help="cpu or cuda")
    add_encoder_option(parser)


def perplexity(arguments: Arguments) -> None:
    """Score a text exactly, with one model or several."""
    if arguments.tune and not (arguments.cache or arguments.dynamic):
        raise WorkbenchError("--tune has nothing to search for; add --cache or --dynamic")
    if arguments.per_token and not arguments.json:
        raise WorkbenchError("--per-token gives too much for a table; add --json")
    scored = [_score(name, arguments) for name in arguments.models]
    if len(scored) > 1:  # one count of words and bytes for all
        text = wb.read_texts(arguments.file, wb.Whitespace(), **given(arguments, Layout))
        counts = {"n_words": int(text.n_words.sum()), "n_bytes": int(text.n_bytes.sum())}
        scored = [(replace(score, **counts), methods) for score, methods in scored]
    results = [
        {"model": name, **score.summary(), **methods}
        for name, (score, methods) in zip(arguments.models, scored, strict=True)
    ]

    for result, (score, _) in zip(results, scored, strict=True):
        if arguments.per_token:
            result["token_losses"] = score.token_losses.tolist()
        if arguments.per_document and arguments.json:
            result["documents"] = score.documents.to_dict("records")
        elif arguments.per_document:
            print_table(score.documents.drop(columns="text").to_dict("records"))
    if len(results) == 1 or arguments.json:
        print_result(results[0] if len(results) == 1 else {"models": results}, arguments.json)
    else:
        print_table(results)


def predict(arguments: Arguments) -> None:
    """Print each text's label and class probabilities, or a task model's answers, as CSV in input order."""
    model = _load(arguments.model, arguments, "predict", "a language model; name a classifier's folder")
    for_tasks = {name: value for name in ("pair", "schema") if (value := getattr(arguments, name)) is not None}
    if not hasattr(model.model, "spec"):
        refuse_settings("a classifier of single texts", **dict.fromkeys(for_tasks, True))
    table = model.predict(model.read(arguments.file, **for_tasks, **given(arguments, Layout)), device=arguments.device)
    if arguments.json:
        print_result({"predictions": table.to_dict("records")}, as_json=True)
    else:
        cells = table.map(lambda cell: " ".join(cell) if isinstance(cell, list) else cell)
        print(as_spreadsheet([table.columns, *cells.itertuples(index=False)]), end="")


def generate(arguments: Arguments) -> None:
    """Continue a prompt."""
    model = _load(arguments.model, arguments, "generate", "a classifier; name a language model's folder")
    options = {name: getattr(arguments, name) for name in ("temperature", "top_k", "top_p", "seed", "device")}
    text = model.generate(arguments.prompt, arguments.tokens, **options)
    if arguments.json:
        print_result({"text": text}, as_json=True)
    else:
        print(text)


def _load(folder: str, arguments: Arguments, ability: str, otherwise: str) -> Any:
    model = wb.load(folder, encoder=arguments.encoder)
    if not hasattr(model, ability):
        raise WorkbenchError(f"{folder} is {otherwise}")
    return model


def _score(name: str, arguments: Arguments) -> tuple[Any, dict[str, Any]]:
    """One model's score, and the settings of the methods that it used."""
    from workbench.readers.datasets import locate
    from workbench.readers.sources import whole_text

    options = {key: getattr(arguments, key) for key in ("bptt", "stride", "per_token", "per_document", "device")}
    if is_hugging_face(name):
        if arguments.cache or arguments.dynamic:
            raise WorkbenchError(f"--cache and --dynamic are for recurrent models, and {name} is a transformer")
        return wb.validate(name, whole_text(*locate(arguments.file, settings_from(arguments, Layout))), **options), {}
    if any(map(is_hugging_face, arguments.models)):
        options["stride"] = None
    lm = _load(name, arguments, "validate", "a classifier; name a language model's folder")
    text = lm.read(arguments.file, **given(arguments, Layout))
    methods = _methods(lm, arguments)
    shown = {"cache": _CACHE_OPTIONS, "dynamic": _DYNAMIC_OPTIONS}
    used = {method: {key: getattr(value, key) for key in shown[method]} for method, value in methods.items()}
    return wb.validate(lm, text, **options, **methods), used


def _methods(lm: Any, arguments: Arguments) -> dict[str, Any]:
    from workbench.evaluation.adaptation import choose_cache, choose_dynamic

    def chosen(method: str, names: Any) -> dict[str, Any]:
        values = {name: value for name in names if (value := getattr(arguments, f"{method}_{name}")) is not None}
        if values and not getattr(arguments, method):
            raise WorkbenchError(f"--{method}-{next(iter(values))} has no effect alone; add --{method}")
        return values

    cache, dynamic = chosen("cache", _CACHE_OPTIONS), chosen("dynamic", _DYNAMIC_OPTIONS)
    methods: dict[str, Any] = {}
    valid = lm.read(arguments.tune, **given(arguments, Layout)) if arguments.tune else None
    if arguments.cache:
        methods["cache"] = choose_cache(lm, cache, valid, arguments.device)
    if arguments.dynamic:
        train = lm.read(arguments.dynamic, **given(arguments, Layout))
        methods["dynamic"] = choose_dynamic(lm, dynamic, train, valid, arguments.device)
    return methods
