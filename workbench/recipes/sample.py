"""The built-in sample: synthetic text from templates that a model wrote. A review's label is that of its template."""

import csv
import random
import re
from pathlib import Path

from workbench.corpus.summary import Summary
from workbench.readers.corpora import read_labelled
from workbench.readers.splits import read_splits
from workbench.recipes.settings import Finetuning, Output, Pretraining
from workbench.recipes.ulmfit import ulmfit

WORDS = {
    "town": ["Alderby", "Brenmouth", "Corvale", "Dunmere", "Eastwold", "Farrow", "Glenhithe", "Harnock"],
    "work": ["film", "play", "novel", "opera", "series", "documentary", "comedy", "thriller"],
    "part": ["acting", "story", "music", "ending", "dialogue", "pacing", "script", "direction", "cast", "photography"],
    "place": ["theatre", "library", "museum", "cinema", "harbour", "school", "market", "bridge"],
    "maker": ["director", "writer", "composer", "producer"],
    "good": [
        "wonderful",
        "excellent",
        "moving",
        "clever",
        "delightful",
        "superb",
        "gripping",
        "well-made",
        "charming",
        "fine",
    ],
    "bad": [
        "dull",
        "awful",
        "clumsy",
        "tedious",
        "dreadful",
        "lifeless",
        "confusing",
        "badly-made",
        "tiresome",
        "weak",
    ],
    "very": ["very", "really", "quite", "truly", "rather"],
    "year": [str(year) for year in range(1950, 1990)],
    "count": [str(count) for count in range(2, 20)],
}
_FACTS = [
    "{town} is a town with a {place} and about {count} @,@ 000 people .",
    "The {place} in {town} opened in {year} .",
    "The {work} was first shown at the {place} in {town} in {year} .",
    "Its {maker} worked on the {part} for {count} months .",
    "Critics praised the {part} , which they found {good} and {very} {good} .",
    "Critics disliked the {part} , which they found {bad} and {very} {bad} .",
    "The {work} was a success , and its {part} was called {good} .",
    "The {work} was a failure , and its {part} was called {bad} .",
]
_ASIDES = [
    "I saw this {work} in {town}.",
    "It was made in {year}.",
    "The {maker} didn't change the {part}.",
    "It runs for 1.5 hours.<br /><br />",
]
_OPINIONS = [
    "The {part} is {very} {mood}.",
    "What a {mood} {work}!",
    "I found the {part} {mood}, and the {part} {mood}.",
]
_VERDICTS = {"bad": ["I disliked it.", "A failure.", "Stay away."], "good": ["I loved it.", "A success.", "See it."]}


def run_demo(scratch: Path, output: Output) -> Summary:
    sample = write_sample(scratch)
    return ulmfit(
        read_splits(sample / "wiki"),
        read_labelled(sample / "train.csv"),
        output,
        test=read_labelled(sample / "test.csv"),
        pretraining=Pretraining(preset="tiny", epochs=4, batch_size=8),
        finetuning=Finetuning(epochs=4, batch_size=8),
    )


def write_sample(folder: Path) -> Path:
    """Write a corpus folder `wiki`, and headerless `label,text` files `train.csv` and `test.csv`."""
    generator = random.Random(0)
    (folder / "wiki").mkdir(parents=True, exist_ok=True)
    for split, n_articles in [("train", 250), ("valid", 25), ("test", 25)]:
        articles = "".join(_article(generator) for _ in range(n_articles))
        (folder / "wiki" / f"wiki.{split}.tokens").write_text(articles, encoding="utf-8", newline="\n")
    for split, n_reviews in [("train", 400), ("test", 100)]:
        with (folder / f"{split}.csv").open("w", encoding="utf-8", newline="") as stream:
            labels = sorted(index % 2 for index in range(n_reviews))
            csv.writer(stream, lineterminator="\n").writerows((label, _review(generator, label)) for label in labels)
    return folder


def _article(generator: random.Random) -> str:
    body = " ".join(generator.choices(_FACTS, k=generator.randint(3, 8)))
    return fill(generator, f" = {{town}} = \n \n {body} \n \n")


def _review(generator: random.Random, label: int) -> str:
    mood = ("bad", "good")[label]
    sentences = generator.choices(_ASIDES, k=generator.randint(0, 3))
    sentences += generator.choices(_OPINIONS, k=generator.randint(1, 3))
    generator.shuffle(sentences)
    sentences += generator.choices(_VERDICTS[mood], k=generator.randint(0, 1))
    return fill(generator, " ".join(sentences).replace("{mood}", f"{{{mood}}}"))


def fill(generator: random.Random, template: str) -> str:
    return re.sub(r"\{(\w+)\}", lambda slot: generator.choice(WORDS[slot[1]]), template)
