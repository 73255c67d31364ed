import hashlib
import io
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

import workbench as wb
from workbench.readers.datasets import DATASETS


@pytest.fixture
def serve(tmp_path, monkeypatch, empty_cache):
    """Point a data set at a local server that holds `bodies`, one for each of its addresses."""
    folder = tmp_path / "served"
    folder.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def serve(name, *bodies):
        addresses = {}
        for address, body in zip(DATASETS[name].addresses, bodies, strict=True):
            file = address.rpartition("/")[2]
            (folder / file).write_bytes(body)
            addresses[f"http://127.0.0.1:{server.server_port}/{file}"] = f"md5:{hashlib.md5(body).hexdigest()}"
        monkeypatch.setitem(DATASETS, name, replace(DATASETS[name], addresses=addresses))
        return folder

    yield serve
    server.shutdown()
    server.server_close()


def tar(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, text in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
    return stream.getvalue()


PTB = {f"./simple-examples/data/ptb.{split}.txt": f" {split} words \n" for split in ("train", "valid", "test")}


def test_wikitext_shards_become_the_original_lines(serve):
    shards = [pd.DataFrame({"text": ["", f" {name} \n"]}).to_parquet() for name in ("one", "two", "valid", "test")]
    serve("wikitext-103", *shards)
    splits = wb.read_splits("wikitext-103")
    assert list(splits.train) == [[wb.EOS], ["one", wb.EOS], [wb.EOS], ["two", wb.EOS]]
    assert splits.valid[1] == ["valid", wb.EOS]


def test_ptb_is_fetched_once_and_only_its_files_are_unpacked(serve, tmp_path, empty_cache):
    served = serve("ptb", tar(PTB | {"../../outside.txt": "x", "./simple-examples/data/ptb.char.train.txt": "x"}))
    folder = wb.fetch("ptb")
    (served / "simple-examples.tgz").unlink()
    assert wb.read_splits("ptb").test[0] == ["test", "words", wb.EOS]
    assert sorted(path.name for path in folder.iterdir()) == ["ptb.test.txt", "ptb.train.txt", "ptb.valid.txt"]
    assert not list(tmp_path.rglob("outside.txt"))


def test_imdb(serve):
    names = ["train/pos/1_9.txt", "train/neg/0_1.txt", "train/unsup/0_0.txt", "test/neg/0_2.txt", "train/urls_pos.txt"]
    serve("imdb", tar({f"aclImdb/{name}": f'"{name}", yes' for name in names}))
    assert wb.read_imdb("imdb:train").labels.tolist() == [0, 1]
    assert wb.read_imdb("imdb:unsup").texts.to_pylist() == ['"train/unsup/0_0.txt", yes']
    with pytest.raises(wb.WorkbenchError, match="imdb:train, imdb:test"):
        wb.read_imdb("imdb")


def test_trec_is_latin_1(serve):
    serve("trec", "LOC:city Où ?\n".encode("latin-1"), b"NUM:date When ?\n")
    assert wb.read_labelled("trec:train")[0][0] == "Où"


@pytest.mark.parametrize("name", ["ag-news", "dbpedia", "yelp-polarity", "yelp-full"])
def test_zhang_sets(serve, name):
    row = '"2","Fine\\nfood"\n' if "yelp" in name else '"2","Fine","food"\n'
    serve(name, tar({"set_csv/train.csv": row, "set_csv/test.csv": row, "set_csv/readme.txt": ""}))
    corpus = wb.read_labelled(f"{name}:test")
    assert (corpus[0], corpus.labels.tolist()) == (["Fine", "food", wb.EOS], [2])


@pytest.mark.parametrize("fault", ["missing", "changed"])
def test_a_failed_download_says_where_to_put_the_files(serve, tmp_path, fault):
    archive = serve("ptb", tar(PTB)) / "simple-examples.tgz"
    good = archive.read_bytes()
    archive.unlink() if fault == "missing" else archive.write_bytes(good[:-5])
    with pytest.raises(wb.WorkbenchError, match=rf"put ptb\.train\.txt.* in {tmp_path / 'ptb'}"):
        wb.fetch("ptb", tmp_path)
    assert not list((tmp_path / "ptb").iterdir())
    (tmp_path / "ptb" / archive.name).write_bytes(good)
    assert (wb.fetch("ptb", tmp_path) / "ptb.valid.txt").read_text() == " valid words \n"
