import json

import pandas as pd
import pytest

import workbench as wb

SHARED = "This page is a stub, and it is long enough to count as a paragraph that is copied from page to page. " * 2
ARTICLES = [f"Title {index}\nBody {index}, in a few words.\n{SHARED}" for index in [*range(40), 3, 4]]
SOURCES = {
    "AA/wiki_00": "".join(f'<doc id="1" url="u" title="t">\n{text}\n\n</doc>\n' for text in ARTICLES),
    "AA/wiki_01": "".join(json.dumps({"id": "1", "text": text}) + "\n" for text in ARTICLES),
    "train-0.parquet": pd.DataFrame({"title": "t", "text": ARTICLES}).to_parquet(),
    "plain.txt": "\n\n".join(ARTICLES),
}


def lines(folder):
    return {split: (folder / f"{split}.txt").read_text().splitlines() for split in ("train", "valid", "test")}


@pytest.mark.parametrize("name", SOURCES)
def test_articles_stay_whole_and_appear_once(write, tmp_path, name):
    write(SOURCES[name], f"source/{name}")
    facts = wb.prepare(tmp_path / "source", tmp_path / "out")
    splits = lines(tmp_path / "out")
    everything = [line for split in splits.values() for line in split]
    assert len(everything) == len(set(everything)) == 81
    assert (facts["repeated_articles"], facts["valid"]["articles"], facts["train"]["articles"]) == (2, 2, 36)
    for split in splits.values():
        assert all(f"Body {line[6:]}, in a few words." in split for line in split if line.startswith("Title"))


def test_seed_budget_and_tokenizer(write, tmp_path, cli):
    source = write(SOURCES["plain.txt"], "plain.txt")
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        facts = cli(
            "prepare", source, "--out", tmp_path / name, "--seed", seed, "--max-tokens", 200, "--lang", "de", "--json"
        )
    assert lines(tmp_path / "a") == lines(tmp_path / "b") != lines(tmp_path / "c")
    train = wb.read_splits(tmp_path / "c").train
    assert train.tokenizer == wb.Moses("de")
    assert 185 < train.n_tokens == facts.json["train"]["tokens"] <= 200
    assert "not empty" in cli("prepare", source, "--out", tmp_path / "a", status=1).err


def test_without_blank_lines_a_line_is_an_article(write, tmp_path):
    assert wb.prepare(write("a\nb\nc\nd\n", "a.txt"), tmp_path / "out")["articles"] == 4


def test_the_record_tells_one_source_from_another(write, tmp_path, cli):
    for name, text in {"a": "a\nb\nc\n", "copy": "a\nb\nc\n", "other": "a\nb\nd\n"}.items():
        cli("prepare", write(text, f"{name}.txt"), "--out", tmp_path / name)
    records = [wb.read_record(tmp_path / name) for name in ("a", "copy", "other")]
    first, copy, other = (record["data"]["articles"]["source"] for record in records)
    assert first == copy != other and records[0]["seconds"] > 0
