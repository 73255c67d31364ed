import bz2
import gzip
import lzma
import zipfile

import pytest

import workbench as wb
from workbench.readers import files, tokenizing
from workbench.readers.corpora import read_unlabelled

EXPECTED = [["a", "b", wb.EOS], [wb.EOS], ["c", "d", "e", wb.EOS]]


@pytest.mark.parametrize("text", [" a b \n\nc d e\n", "\ufeffa b\r\n \r\nc\td\x85e", "a b\r\rc\u2028d\x0ce\r"])
def test_a_line_is_a_document_and_blank_lines_count(write, text):
    assert list(wb.read_whitespace_file(write(text, "wiki.tokens"))) == EXPECTED


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_whole_and_cut_short(write, suffix, module):
    packed = module.compress(b"a b\n\nc d e\n")
    assert list(wb.read_whitespace_file(write(packed, f"a.txt.{suffix}"))) == EXPECTED
    for broken in (packed[:-9], b"not compressed at all"):
        with pytest.raises(wb.WorkbenchError, match=r"b\.txt.* is damaged"):
            wb.read_whitespace_file(write(broken, f"b.txt.{suffix}"))


def test_a_zip_must_hold_one_file(tmp_path):
    path = tmp_path / "a.txt.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.txt", "a b\n\nc d e\n")
    assert list(wb.read_whitespace_file(path)) == EXPECTED
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.txt", "more")
    with pytest.raises(wb.WorkbenchError, match="holds 2 files"):
        wb.read_whitespace_file(path)


@pytest.mark.parametrize("size", [2, 7, 50])
@pytest.mark.parametrize("tokenizer", [wb.Whitespace(), wb.Moses()])
def test_the_size_of_the_pieces_changes_nothing(write, empty_cache, monkeypatch, tokenizer, size):
    lines = ["One. two", "", "", "It's 1.5 é", "x " * 30, "One"] * 3
    monkeypatch.setattr(files, "_BLOCK_CHARACTERS", size)
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", 3 * size)
    monkeypatch.setattr(tokenizing, "_PIECE_BYTES", size)
    corpus = wb.read_texts(write("\n".join(lines), "a.txt"), tokenizer)
    assert list(corpus) == [tokenizer(line) for line in lines]
    assert corpus.rows.tolist() == list(range(1, 19))
    assert corpus.n_bytes.tolist() == [len(line.encode()) + 1 for line in lines]


def test_an_empty_file_and_a_missing_one(write, tmp_path):
    assert len(wb.read_whitespace_file(write("", "empty.txt"))) == 0
    with pytest.raises(FileNotFoundError):
        wb.read_whitespace_file(tmp_path / "missing.txt")


def test_other_encodings_must_be_named(write):
    path = write("café\n".encode("latin-1"), "old.txt")
    with pytest.raises(wb.WorkbenchError, match=r"old\.txt is not utf-8.*encoding"):
        wb.read_whitespace_file(path)
    assert wb.read_whitespace_file(path, encoding="latin-1")[0][0] == "café"


def test_an_oversized_line_is_refused(write, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_CHARACTERS", 8)
    monkeypatch.setattr(files, "MAX_CHARACTERS", 20)
    assert len(wb.read_whitespace_file(write("a\n" + "x" * 20 + "\nb", "fits.txt"))) == 3
    with pytest.raises(wb.WorkbenchError, match="more than 20 characters"):
        wb.read_whitespace_file(write("a\n" + "x" * 21 + "\nb", "long.txt"))


@pytest.mark.parametrize(
    "lines",
    [
        ["text", ' "a", b ', "", "NA", "=1+1", "x\ty;z", "\x85\u2028"],
        ["1", "b"],
        ["", ""],
        ["only"],
        ["a;label;text"] * 3,
    ],
)
def test_lines_to_csv_reads_back_unchanged(write, tmp_path, lines):
    wb.lines_to_csv(write("".join(f"{line}\n" for line in lines), "a.txt"), tmp_path / "a.csv")
    corpus = wb.read_imdb(tmp_path / "a.csv")
    assert corpus.texts.to_pylist() == lines
    assert corpus.labels.tolist() == [0] * len(lines)


def test_prose_with_commas_is_not_a_table(write):
    corpus = wb.read_texts(write("Well, yes\nWell, no\n", "a.txt"))
    assert corpus.texts.to_pylist() == ["Well, yes", "Well, no"]


def test_unlabelled_lines_in_the_home_folder_ignore_the_tables_layout(write, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write("Well, yes\nNo\n", "more.txt")
    assert read_unlabelled("~/more.txt", wb.Words(), text="body").texts.to_pylist() == ["Well, yes", "No"]
