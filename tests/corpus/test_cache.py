import os
import subprocess
import sys

import pytest

import workbench as wb
from workbench.corpus import cache

CSV = "0,Isn't it.\n1,Yes\n0,No\n"


@pytest.fixture
def forbid_tokenizing(monkeypatch):
    return lambda: monkeypatch.setattr(wb.Moses, "split", lambda *_: pytest.fail("tokenized again"))


def test_second_read_is_mapped_from_the_cache(write, empty_cache, forbid_tokenizing):
    first = wb.read_imdb(write(CSV))
    forbid_tokenizing()
    second = wb.read_imdb(write(CSV, "moved.csv"))
    ids = wb.Vocab(["No"]).encode(second)
    assert list(second) == list(first)
    assert not ids.flat.flags.owndata
    assert [entry.kind for entry in cache.entries()] == ["ids", "tokens"]


def test_every_change_gets_a_new_entry(write, empty_cache):
    path = write(CSV)
    assert wb.read_imdb(path)[0] == ["Isn", "'t", "it", ".", wb.EOS]
    assert wb.read_imdb(path, wb.Moses.multifit())[0][1] == "&apos;t"
    before = path.stat()
    write(CSV.replace("Yes", "Yep"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert wb.read_imdb(path)[1][0] == "Yep"
    assert len(cache.entries()) == 3


def test_a_trial_subset_and_another_vocabulary_do_not_reuse_ids(write, empty_cache):
    corpus, vocab = wb.read_imdb(write(CSV)), wb.Vocab(["Yes", "No"])
    assert len(vocab.encode(corpus[:1]).flat) == 5
    assert vocab.encode(corpus)[2].tolist() == [4, 2]
    assert wb.Vocab(["No"]).encode(corpus)[2].tolist() == [3, 2]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b.replace(b"Yes", b"Bad")])
def test_a_damaged_entry_is_rebuilt(write, empty_cache, damage):
    expected = list(wb.read_imdb(write(CSV)))
    (entry,) = cache.entries()
    entry.path.write_bytes(damage(entry.path.read_bytes()))
    assert cache.entries()[0].source == "(damaged)"
    assert list(wb.read_imdb(write(CSV))) == expected
    assert "data.csv" in cache.entries()[0].source


def test_a_function_is_never_cached(write, empty_cache):
    assert wb.read_imdb(write(CSV), lambda text: [text.upper()])[1] == ["YES", wb.EOS]
    assert wb.read_imdb(write(CSV), lambda text: [text.lower()])[1] == ["yes", wb.EOS]
    assert not cache.entries()


def test_simultaneous_readers_succeed_without_torch_in_an_ascii_locale(write, empty_cache):
    path = write("\ufeff" + "0,café\n" * 20_000)
    code = f"""import sys, workbench as wb
assert not {{'torch', 'pandas'}} & sys.modules.keys()
corpus = wb.read_imdb({str(path)!r})
print(ascii(corpus[0][0]), len(wb.Vocab.build(corpus).encode(corpus)), 'torch' in sys.modules)"""
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    runs = [
        subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, env=env) for _ in range(2)
    ]
    assert [run.communicate()[0] for run in runs] == ["'caf\\xe9' 20000 False\n"] * 2


def test_an_unwritable_cache_gives_a_notice(write, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(write("", "file") / "cache"))
    with pytest.warns(wb.Notice, match="WORKBENCH_CACHE"):
        assert len(wb.read_imdb(write(CSV))) == 3


def test_clearing_keeps_other_files(write, empty_cache, cli):
    wb.read_imdb(write(CSV))
    mine = write("mine", "cache/notes.txt")
    assert "data.csv" in cli("cache").out
    assert cli("cache", "--clear", "--json").json["cleared"] == 1
    assert list(empty_cache.iterdir()) == [mine]
