"""tokenize, inspect, prepare and cache."""

import time
from pathlib import Path
from typing import Any

import workbench as wb
from workbench.cli.options import Arguments, add_command, add_encoder_option, add_settings, given
from workbench.cli.printing import print_result, print_table
from workbench.errors import WorkbenchError
from workbench.readers.records import Layout
from workbench.runs.record import write_record

_TOKENIZERS = (
    "moses, multifit, whitespace, words, characters or fastai (default: moses, or words if it lacks the language)"
)


def register(commands: Any) -> None:
    tokenizing = add_command(commands, tokenize, has_json=False)
    tokenizing.add_argument("file", metavar="FILE")
    add_settings(tokenizing, Layout, "reading")

    inspecting = add_command(commands, inspect)
    inspecting.add_argument("file", metavar="FILE")
    inspecting.add_argument("other", metavar="OTHER", nargs="?", help="another split: counts the texts that they share")
    inspecting.add_argument("--vocab", metavar="LM", help="a model's folder: counts the tokens that it does not know")
    inspecting.add_argument("--kind", help="texts, glue, race, squad, conll or records, where the file does not tell")
    inspecting.add_argument("--schema", help="MindSpore's schema file for a TFRecord")
    add_encoder_option(inspecting)
    add_settings(inspecting, Layout, "reading")

    preparing = add_command(commands, prepare)
    preparing.add_argument("source", metavar="SOURCE", help="WikiExtractor output, Wikipedia Parquet or plain text")
    preparing.add_argument("--out", required=True, help="the corpus folder to write")
    preparing.add_argument("--max-tokens", type=int, help="the most tokens in the training split")
    preparing.add_argument("--seed", type=int, default=0)
    add_settings(preparing, Layout, "reading", only=["encoding"])

    for parser in (tokenizing, inspecting, preparing):
        parser.add_argument("--tokenizer", help=_TOKENIZERS)
        parser.add_argument("--lang", default="en", help="the language's code (default: en)")

    add_command(commands, cache).add_argument("--clear", action="store_true", help="delete every entry")


def tokenize(arguments: Arguments) -> None:
    """Print a document a line: its label and a tab if it has one, then its tokens."""
    corpus = _read(arguments.file, arguments.tokenizer, arguments)
    for index, tokens in enumerate(corpus):
        label = "" if corpus.labels is None else " ".join(str(corpus.labels[index]).split()) + "\t"
        print(label + " ".join(tokens).replace("\n", "\\n"))  # fastai's tokens include line breaks


def inspect(arguments: Arguments) -> None:
    """Describe texts, a task's file or records: counts, lengths, classes, unknown words, and shared texts."""
    from workbench.readers.tasks.kinds import kind_of, read_task

    layout = given(arguments, Layout)
    is_for_texts = arguments.vocab or arguments.other or arguments.tokenizer or layout.keys() - {"encoding"}
    kind = arguments.kind or ("records" if arguments.schema else "texts" if is_for_texts else None)
    kind = kind or kind_of(Path(arguments.file).expanduser(), layout.get("encoding", Layout.encoding))
    if kind != "texts":
        return print_result(read_task(arguments.file, kind, arguments.schema, **layout).summary(), arguments.json)
    tokenizer, vocab = arguments.tokenizer, None
    if arguments.vocab:
        from workbench.text.choice import for_raw_text

        lm = wb.load(arguments.vocab, encoder=arguments.encoder)
        if not hasattr(lm, "vocab"):
            raise WorkbenchError(f"{arguments.vocab} is a task model; name a language model's folder")
        tokenizer, vocab = tokenizer or for_raw_text(lm.tokenizer, arguments.lang), lm.vocab  # as `finetune` reads it
    corpus = _read(arguments.file, tokenizer, arguments)
    other = _read(arguments.other, tokenizer, arguments) if arguments.other else None
    print_result(corpus.summary(vocab, other), arguments.json)


def prepare(arguments: Arguments) -> None:
    """Turn raw articles into a corpus folder, without duplicates and split by article."""
    options = {name: getattr(arguments, name) for name in ("lang", "tokenizer", "max_tokens", "seed")}
    options |= given(arguments, Layout)
    started = time.monotonic()
    result = wb.prepare(arguments.source, arguments.out, **options)
    data = {"articles": {"name": arguments.source, "source": result["source_hash"], "documents": result["articles"]}}
    seconds = time.monotonic() - started
    write_record(Path(arguments.out).expanduser(), settings=options, data=data, result=result, seconds=seconds)
    print_result(result, arguments.json)


def cache(arguments: Arguments) -> None:
    """List or clear the cached tokens and ids."""
    from workbench.corpus.cache import clear, entries, home

    rows: list[dict[str, Any]] = [
        {"kind": entry.kind, "bytes": entry.n_bytes, "source": entry.source} for entry in entries()
    ]
    if arguments.clear:
        clear()
    elif rows and not arguments.json:
        print_table(rows)
        print()
    totals = {"cleared" if arguments.clear else "entries": len(rows), "bytes": sum(row["bytes"] for row in rows)}
    print_result({"folder": str(home()), **totals, **({"contents": rows} if arguments.json else {})}, arguments.json)


def _read(file: str, tokenizer: Any, arguments: Arguments) -> Any:
    return wb.read_texts(file, tokenizer, lang=arguments.lang, **given(arguments, Layout))
