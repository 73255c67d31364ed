"""Reading and tokenizing beside sacremoses, spaCy, the C++ Moses port and `str.split`; and the tokens' exactness."""

import bz2
import csv
import importlib.util
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import isolated, main, peak_gigabytes, report, timed

import workbench as wb


def reviews(path: Path) -> list[str]:
    with bz2.open(path, "rt", encoding="utf-8", newline="") as stream:
        return [text for _, text in csv.reader(stream)]


def moses_reference(lang: str, wikitext: bool = False) -> Callable[[str], list[str]]:
    from sacremoses import MosesTokenizer

    moses = MosesTokenizer(lang)

    def tokens(text: str) -> list[str]:
        text = text.replace("<br />", " ") if wikitext else text
        words = moses.tokenize(text, aggressive_dash_splits=wikitext, escape=not wikitext)
        return [*" ".join(map(wb.replace_number, words)).split(), "<eos>"]

    return tokens


def file_to_tokens(path: Path, tool: str) -> tuple[float, float]:
    """Processor seconds on all cores, and wall seconds. Imports are left out on every side."""
    import pandas  # noqa: F401  (pyarrow imports it on first use)
    from sacremoses import MosesTokenizer

    read = wb.read_imdb
    if tool == "spacy":
        from fastai.text.core import SpacyTokenizer
    if tool == "c++":
        import mosestokenizer

    def work() -> object:
        if tool == "ours":
            return read(path, wb.Moses.multifit("en"))
        if tool == "spacy":
            return list(SpacyTokenizer()(reviews(path)))
        moses = MosesTokenizer("en") if tool == "sacremoses" else mosestokenizer.MosesTokenizer("en")
        return [moses.tokenize(text) for text in reviews(path)]

    start = time.process_time()
    wall, _ = timed(work)
    return time.process_time() - start, wall


def moses(data: Path) -> None:
    path = data / "imdb/train.csv.bz2"
    ours, wall = isolated(file_to_tokens, path, "ours")
    print(f"cold read: {wall:.2f} s on the clock; second read: {isolated(file_to_tokens, path, 'ours')[1]:.3f} s")
    for tool in ["sacremoses", "spacy", "c++"]:
        if tool == "c++" and not importlib.util.find_spec("mosestokenizer"):
            print("c++: skipped; it needs the package opus-fast-mosestokenizer")
        else:
            report("IMDB train, file to tokens, processor time", ours, isolated(file_to_tokens, path, tool)[0], tool)


def exactness(data: Path) -> None:
    def lines(path: Path) -> list[str]:
        return [line.split("\t")[0] for line in path.read_text(encoding="utf-8").removesuffix("\n").split("\n")]

    sets = dict.fromkeys(sorted((data / "imdb").glob("*.csv.bz2")), ("en", reviews))
    sets |= dict.fromkeys(sorted((data / "germeval2018").glob("*.txt")), ("de", lines))
    sets |= {path: (path.stem, lines) for path in sorted((data / "languages").glob("*.txt"))}
    for path, (lang, read) in sets.items():
        texts = read(path)
        for tokenizer, wikitext in [(wb.Moses.multifit(lang), False), (wb.Moses(lang), True)]:
            pairs = zip(wb.read_texts(texts, tokenizer), map(moses_reference(lang, wikitext), texts), strict=True)
            print(
                f"{path.name}, {tokenizer}: {sum(a != b for a, b in pairs)} of {len(texts):,} texts differ", flush=True
            )


def write_large_corpus(path: Path) -> None:
    """100 million tokens in lines of 55, drawn by Zipf's law from 267,735 words: WikiText-103's size."""
    generator = np.random.default_rng(0)
    n_words = 267_735
    letters = generator.integers(ord("a"), ord("z") + 1, (n_words, 10), dtype=np.uint8)
    words = np.array(
        [bytes(row[: 2 + int(np.log10(1 + rank) * 1.1)]).decode() for rank, row in enumerate(letters)], object
    )
    weights = 1 / np.arange(1, n_words + 1)
    with path.open("w", encoding="utf-8") as stream:
        for _ in range(100):
            lines = words[generator.choice(n_words, (17_858, 55), p=weights / weights.sum())]
            stream.writelines(f" {' '.join(line)} \n" for line in lines.tolist())


def file_to_ids(path: Path, is_ours: bool) -> tuple[float, int, float]:
    import pandas  # noqa: F401  (pyarrow imports it on first use)

    read, build = wb.read_whitespace_file, wb.Vocab.build

    def ours() -> np.ndarray:
        corpus = read(path)
        return build(corpus).encode(corpus).flat

    def plain() -> np.ndarray:
        ids: dict[str, int] = {}
        with path.open(encoding="utf-8") as lines:
            return np.array([ids.setdefault(word, len(ids)) for line in lines for word in [*line.split(), "<eos>"]])

    seconds, ids = timed(ours if is_ours else plain)
    return seconds, len(ids), peak_gigabytes()


def whitespace(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.tokens")
        isolated(write_large_corpus, path)
        os.sync()
        (ours, n_tokens, memory), (peer, _, peer_memory) = (isolated(file_to_ids, path, side) for side in (True, False))
        note = f"Peak {memory:.2f} GB against {peer_memory:.2f} GB."
        report(f"{n_tokens:,} tokens to ids, cold cache", ours, peer, "str.split with a dict", note)


if __name__ == "__main__":
    main({"moses": moses, "whitespace": whitespace, "exactness": exactness}, __doc__)
