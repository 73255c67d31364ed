"""The built-in sample of each task: synthetic, from templates that a model wrote, with the answers that they imply."""

import json
import random
from pathlib import Path
from typing import Any

from workbench.recipes.sample import WORDS, fill


def write_task_sample(folder: Path) -> Path:
    """Write `<task>-train` and `<task>-test` files for regression, choice, tagging and span."""
    generator = random.Random(0)
    folder.mkdir(parents=True, exist_ok=True)
    for split, size in [("train", 200), ("test", 50)]:
        paragraphs = [_paragraph(generator, f"{split}-{number}") for number in range(size)]
        files = {
            "regression.tsv": "sentence1\tsentence2\tscore\n" + "".join(_pair(generator) for _ in range(size)),
            "choice.jsonl": "".join(
                json.dumps(_passage(generator, f"{split}-{number}")) + "\n" for number in range(size)
            ),
            "tagging.conll": "".join(_sentence(generator) for _ in range(size)),
            "span.json": json.dumps({"version": "v2.0", "data": [{"paragraphs": paragraphs}]}),
        }
        for name, contents in files.items():
            (folder / name.replace(".", f"-{split}.")).write_text(contents, encoding="utf-8", newline="\n")
    return folder


def _pair(generator: random.Random) -> str:
    """The score is 2.5 for each of the two opinions that is good."""
    moods = generator.choices(["good", "bad"], k=2)
    first, second = (fill(generator, f"The {{part}} is {{{mood}}}.") for mood in moods)
    return f"{first}\t{second}\t{2.5 * moods.count('good')}\n"


def _passage(generator: random.Random, name: str) -> dict[str, Any]:
    options, answer = generator.sample(WORDS["work"], 4), generator.randrange(4)
    article = fill(generator, f"I saw this {options[answer]} in {{town}}.")
    return {
        "id": name,
        "article": article,
        "questions": ["It was a _ ."],
        "options": [options],
        "answers": ["ABCD"[answer]],
    }


def _sentence(generator: random.Random) -> str:
    town, place = generator.choice(WORDS["town"]), generator.choice(WORDS["place"])
    entity = generator.choice([[f"{town}\tB-town"], [f"{town}\tB-place", f"{place}\tI-place"]])
    before, after = (
        [f"{word}\tO" for word in fill(generator, text).split()] for text in ("I saw this {work} in", "in {year} .")
    )
    return "\n".join([*before, *entity, *after]) + "\n\n"


def _paragraph(generator: random.Random, name: str) -> dict[str, Any]:
    town = generator.choice(WORDS["town"])
    sentences = [f"I saw this {{work}} in {town}.", "The {part} is {good}.", "I loved it."]
    context = fill(generator, " ".join(generator.sample(sentences, generator.randint(2, 3))))
    answers = [{"text": town, "answer_start": context.index(town)}] if town in context else []
    return {
        "context": context,
        "qas": [{"id": name, "question": "In what town?", "answers": answers, "is_impossible": not answers}],
    }
