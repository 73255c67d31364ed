import csv
import gzip
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb

LABELS = ["pos", "neg", "pos", "neg"]
TEXTS = ["Good, really", 'A "bad" one; no', "NA", "two\nlines"]
FRAME = pd.DataFrame({"label": LABELS, "text": TEXTS})
CLEAN = FRAME.to_csv(index=False)
HEADERLESS = FRAME.to_csv(index=False, header=False)

SAVED = {
    "clean": CLEAN,
    "headerless": HEADERLESS,
    "headerless, text first": FRAME[["text", "label"]].to_csv(index=False, header=False),
    "headerless with an index": FRAME.to_csv(header=False),
    "headerless with empty columns": FRAME.assign(a="", b="").to_csv(index=False, header=False),
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "headerless semicolons": FRAME.to_csv(index=False, header=False, sep=";"),
    "excel's delimiter line": "sep=;\n" + FRAME.to_csv(index=False, header=False, sep=";"),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "mark and crlf": "\ufeff" + HEADERLESS.replace("\n", "\r\n"),
    "index": FRAME.to_csv(),
    "unnamed columns": FRAME.set_axis([0, 1], axis=1).to_csv(),
    "order and case": FRAME[["text", "label"]].rename(columns=str.upper).to_csv(index=False),
    "usual names": FRAME.set_axis([" Sentiment", "Review "], axis=1).assign(id=range(4)).to_csv(index=False),
    "one known name": FRAME.set_axis(["mood", "text"], axis=1).to_csv(index=False),
    "title": "Reviews\nMarch, 2020\n\n" + CLEAN,
    "title without a header": "Reviews,\n,\n" + HEADERLESS,
    "padded title": "Reviews,\n,\n" + CLEAN,
    "empty rows": CLEAN.replace("pos,NA", "\n,\npos,NA") + ",\n\n",
    "empty first column": FRAME.assign(a="")[["a", "label", "text"]].to_csv(index=False, header=["", "label", "text"]),
    "spaces": CLEAN.replace("pos,", " pos , "),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
}


def contents(corpus):
    return corpus.labels.tolist(), corpus.texts.to_pylist()


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(write, name):
    assert contents(wb.read_labelled(write(SAVED[name]))) == (LABELS, TEXTS)
    assert wb.read_texts(write(SAVED[name])).texts.to_pylist() == TEXTS


def test_other_formats(write, tmp_path):
    class Dataset:  # the part of Hugging Face's class that is used
        column_names = ("label", "text")
        to_pandas = FRAME.copy

    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    jsonl = FRAME.to_json(orient="records", lines=True)
    packed = write(gzip.compress((tmp_path / "a.parquet").read_bytes()), "b.parquet.gz")
    for source in [tmp_path / "a.parquet", tmp_path / "a.xlsx", write(jsonl, "a.jsonl"), packed, FRAME, Dataset()]:
        assert contents(wb.read_labelled(source)) == (LABELS, TEXTS)


def test_a_text_that_starts_like_a_formula_stays_text(tmp_path):
    FRAME.assign(text="=) lovely").to_excel(tmp_path / "a.xlsx")
    assert wb.read_labelled(tmp_path / "a.xlsx").texts.to_pylist() == ["=) lovely"] * 4


def test_several_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        FRAME.to_excel(writer, sheet_name="train")
        FRAME[:3].to_excel(writer, sheet_name="test")
    with pytest.raises(wb.WorkbenchError, match="--sheet"):
        wb.read_labelled(tmp_path / "a.xlsx")
    assert len(wb.read_labelled(tmp_path / "a.xlsx", sheet="test")) == 3


@given(
    st.lists(st.text('ab ,;|\t"\n\x85\u2028', max_size=8), min_size=3, max_size=6), st.sampled_from(",;"), st.booleans()
)
def test_whatever_a_csv_writer_writes_reads_back(tmp_path_factory, texts, delimiter, has_header):
    texts = [f"x{text}" for text in texts]
    labels = [index % 2 for index in range(len(texts))]
    stream, path = io.StringIO(), tmp_path_factory.mktemp("csv") / "a.csv"
    csv.writer(stream, delimiter=delimiter).writerows(
        [("label", "text")] * has_header + [*zip(labels, texts, strict=True)]
    )
    path.write_bytes(stream.getvalue().encode())
    assert contents(wb.read_labelled(path, "characters")) == (labels, texts)


def test_values_are_kept_as_typed(write):
    texts = ["NA", "null", "123", "", "x" * 200_000, "a\x85b\u2028c"]
    corpus = wb.read_labelled(write("".join(f"{'007' if i % 2 else '7'},{text}\n" for i, text in enumerate(texts))))
    assert contents(corpus) == (["7", "007"] * 3, texts)
    assert corpus[3] == [wb.EOS]


def test_minus_one_is_unlabelled_in_read_imdb_alone(write):
    path = write("-1,a\n1,b\n-1,c\n")
    assert wb.read_labelled(path).labelled().labels.tolist() == [-1, 1, -1]
    assert wb.read_imdb(path).labels.tolist() == [-1, 1, -1]
    assert wb.read_imdb(path).labelled().labels.tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('0,a\n1,"open\n0,b\n', "row 2: a quote is not closed"),
        ('0,a\n1,"open\n0,"b"\n', "row 2: a quote is not closed"),
        ("0,a\n1,b, c\n0,d\n", "row 2: has 3 fields where 2"),
        ("label,text\n0,a\n1\n", "row 3: has 1 fields where 2"),
        ("label,text\n0,a\n ,b\n", "row 3: the label is missing"),
        ("mood,words\nhappy,a\nhappy,b\n", "row 1: this may be a header.*--header"),
        ("label,text\n0,a\nlabel,text\n1,b\n", "row 3: repeats the header"),
        ("0,a\nlabel,text\n0,b\n", "row 1: looks like data"),
        ("review,comment,label\na,b,0\n", "could each be the text.*--text"),
        ("id,text\n1,a\n2,b\n", "which column is the label"),
        ("a,x,p\nb,x,q\n", "which column is the text"),
        ("label,text,split\n0,a,train\n1,b,test\n", "row 3: 'test' marks"),
        ("0,1\n0,a\n1,b\n", "row 1: this may be data, or pandas"),
        ("label\npos\nneg\n", "which column is the text"),
        (",a\n0,b\n0,c\n", "row 1: the label is missing"),
        ("label,text\n", "no rows of data"),
        ("", "no rows of data"),
    ],
)
def test_faults_and_ambiguities_are_named(write, text, message):
    with pytest.raises(wb.WorkbenchError, match=rf"data\.csv.*{message}"):
        wb.read_labelled(write(text))


def test_settings_settle_them(write):
    path = write("mood,words\nhappy,a\nhappy,b\n")
    assert contents(wb.read_labelled(path, header=True)) == (["happy"] * 2, ["a", "b"])
    assert contents(wb.read_labelled(path, text="Words", label="mood")) == (["happy"] * 2, ["a", "b"])
    assert len(wb.read_labelled(path, header=False)) == 3
    assert contents(wb.read_labelled(write("3,t,b\n3,u,c\n"), label=0, text=[1, 2])) == ([3, 3], ["t b", "u c"])
    with pytest.raises(wb.WorkbenchError, match="no columns are named 'body'"):
        wb.read_labelled(write(CLEAN), text="body")
    with pytest.raises(TypeError, match="lable"):
        wb.read_labelled(path, lable="mood")


def test_bare_tsv_keeps_its_quotes_and_rows(write):
    texts = ['"Open quote', 'say "hi" there', 'close"']
    path = write("".join(f"{text}\tA\tB\n" for text in texts), "tweets.txt")
    assert contents(wb.read_labelled(path, text=0, label=1)) == (["A"] * 3, texts)
    ambiguous = write('0\t"open\n1\tplain\n0\tclose"\n', "a.tsv")
    with pytest.raises(wb.WorkbenchError, match=r"row 1.*--no-quoted"):
        wb.read_labelled(ambiguous)
    assert [len(wb.read_labelled(ambiguous, quoted=quoted)) for quoted in (False, True)] == [3, 1]


def test_a_validation_column_is_honoured(write):
    train, valid = wb.read_labelled(write("label,text,is_valid\n0,a,False\n1,b,TRUE\n1,c,False\n")).split()
    assert (train.texts.to_pylist(), valid.texts.to_pylist()) == (["a", "c"], ["b"])


@pytest.mark.parametrize(
    "text", ['text\n"a, b"\n""\nc\n', 'id,review\n1,"a, b"\n2,\n3,c\n', '"a, b"\n""\nc\n', ',post\n0,"a, b"\n1,\n2,c\n']
)
def test_tables_without_labels(write, text):
    corpus = wb.read_texts(write(text))
    assert (corpus.texts.to_pylist(), corpus.labels) == (["a, b", "", "c"], None)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"post": "a long text", "author": "bob"}\n', "which column is the text"),
        ("a.csv", "Customer review\nGood film\nBad\n", "may be a header"),
        ("a.csv", "utterance\nGood film\nBad\nNot bad\n", "may be a header"),
    ],
)
def test_the_text_column_is_never_a_silent_guess(write, name, text, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.read_texts(write(text, name))


def test_a_table_named_txt_reads_the_same_with_and_without_labels(write):
    assert wb.read_texts(write(HEADERLESS, "a.txt")).texts.to_pylist() == TEXTS


def test_test_rows_are_held_out_of_unlabelled_text(write):
    train, _ = wb.read_texts(write("text,split\na,train\nb,valid\nc,test\n")).split()
    assert train.texts.to_pylist() == ["a"]


def test_missing_values_in_memory_name_their_row():
    with pytest.raises(wb.WorkbenchError, match="row 2: the label is missing"):
        wb.read_labelled(pd.DataFrame({"label": [1, None], "text": ["a", "b"]}))
    with pytest.raises(wb.WorkbenchError, match="row 2: expected a string"):
        wb.read_texts(["a", None])


def test_class_folders(write, tmp_path):
    for name in ["pos/1_9.txt", "neg/0_2.txt", "unsup/0_0.txt", "neg/.DS_Store", "urls_pos.txt"]:
        write(name, f"train/{name}")
    assert contents(wb.read_imdb(tmp_path / "train")) == ([0, 1, -1], ["neg/0_2.txt", "pos/1_9.txt", "unsup/0_0.txt"])
    assert wb.read_labelled(tmp_path / "train").labelled().labels.tolist() == ["neg", "pos"]
    with pytest.raises(wb.WorkbenchError, match="did you mean"):
        wb.read_imdb(tmp_path)
    write("a review", "train/stray.txt")
    with pytest.raises(wb.WorkbenchError, match=r"stray\.txt is beside"):
        wb.read_texts(tmp_path / "train")


def test_trec(write):
    path = write("NUM:dist How far , then ?\nLOC:city Where ?\n", "q.label")
    assert contents(wb.read_labelled(path)) == (["NUM", "LOC"], ["How far , then ?", "Where ?"])
    assert wb.read_labelled(path, label="fine").labels.tolist() == ["NUM:dist", "LOC:city"]
