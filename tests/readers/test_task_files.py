import json

import pytest

import workbench as wb

PASSAGE = {
    "article": "One\n two.",
    "questions": ["A  _  .", "Why?"],
    "options": [list("abcd")] * 2,
    "answers": ["B", "d"],
    "id": "p",
}
QUESTION = {"id": "q", "question": " Who? ", "answers": [{"text": "Ann", "answer_start": 4}]}


def squad(*questions):
    return json.dumps({"data": [{"paragraphs": [{"context": "See Ann.", "qas": list(questions)}]}]})


def test_race_folders_are_read_in_order_with_unique_ids_and_counts(write, tmp_path, capsys):
    for name in ("b/10.txt", "b/2.txt", "a/2.txt"):
        write(json.dumps(PASSAGE | {"article": name}, indent=name == "a/2.txt" or None), name)
    write("x", "b/.DS_Store"), write("x", "b/README.txt"), write("x", "b/2.txt.idx")
    lines = write("\ufeff" + f"{json.dumps(PASSAGE)}\r\n" * 2, "more.jsonl")
    rows = wb.read_race([tmp_path / "b", tmp_path / "a", lines])
    assert rows["passage"][::2].tolist() == ["b/2.txt", "b/10.txt", "a/2.txt", "One two.", "One two."]
    assert len(set(rows["id"])) == 10 and rows["label"][:2].tolist() == ["B", "D"] and rows[0]["question"] == "A _ ."
    assert rows.facts == {"passages": 5, "questions": 10} and "5 passages, 10 questions" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"options": [list("abcd"), list("abc")]}, "question 2: there are 3 options"),
        ({"answers": ["A"]}, "question 2: there are 1 answers"),
        ({"answers": ["A", "E"]}, "question 2: the answer is 'E'"),
        ({"article": None}, "not a RACE passage"),
    ],
)
def test_a_wrong_race_question_is_named(write, change, message):
    with pytest.raises(wb.WorkbenchError, match=f"p.txt.*{message}"):
        wb.read_race(write(json.dumps(PASSAGE | change), "p.txt"))


@pytest.mark.parametrize("read", [wb.read_race, wb.read_records])
def test_a_wrong_path_or_an_empty_folder_is_an_error(read, tmp_path):
    for path in (tmp_path, tmp_path / "nowhere", []):
        with pytest.raises(wb.WorkbenchError):
            read(path)


def test_squad_has_impossible_questions_and_checks_its_answers(write):
    rows = wb.read_squad(write(squad(QUESTION, QUESTION | {"is_impossible": True, "answers": []}), "a.json"))
    assert (rows[0]["question"], rows[0]["answers"].tolist(), rows["is_impossible"].tolist()) == (
        "Who?",
        ["Ann"],
        [False, True],
    )
    assert wb.read_squad(write(squad({"id": 1, "question": "Who?"}), "b.json")).columns == ["id", "question", "context"]
    with pytest.raises(wb.WorkbenchError, match="question q: the answer 'Ann' is not at character 0"):
        wb.read_squad(write(squad(QUESTION | {"answers": [{"text": "Ann", "answer_start": 0}]}), "c.json"))
    with pytest.raises(wb.WorkbenchError, match="not in SQuAD's format"):
        wb.read_squad(write("[]", "d.json"))


@pytest.mark.parametrize(
    "contents",
    [
        "-DOCSTART- -X- O\n\nAnn NNP I-PER\nLee NNP I-PER\nBo NNP B-PER\n\n\n# SYM O\nRome NNP I-LOC\n",
        "\ufeff# id = 1\r\nAnn\tB-PER\r\nLee\tI-PER\r\nBo\tB-PER\r\n\t\r\n#\tO\r\nRome\tB-LOC",
    ],
)
def test_iob1_and_bio_give_the_same_sentences(write, contents):
    rows = wb.read_conll(write(contents, "a.conll"))
    assert [row.tolist() for row in rows["words"]] == [["Ann", "Lee", "Bo"], ["#", "Rome"]]
    assert [row.tolist() for row in rows["tags"]] == [["B-PER", "I-PER", "B-PER"], ["O", "B-LOC"]]
    assert rows.classes == ["O", "B-LOC", "I-LOC", "B-PER", "I-PER"]


def test_a_conll_row_of_another_width_is_named(write):
    with pytest.raises(wb.WorkbenchError, match="row 3: has 3 fields"):
        wb.read_conll(write("a O\nb O\nNew York B-LOC\n"))


@pytest.mark.parametrize(
    ("contents", "first", "task"),
    [
        (
            '\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n1\t5\t6\t" a b\tc "d" e\n0\t7\t8\tf\tg\n',
            ['" a b', 'c "d" e', "1"],
            "classification",
        ),
        ("sentence\tlabel\na b\t1\nNA\t1\n", ["a b", "1"], "classification"),
        ("gj04\t1\t\ta b\ngj04\t0\t*\tc d\n", ["a b", "1"], "classification"),
        ("index\tquestion\tsentence\n0\ta b\tc d\n1\te\tf\n", ["a b", "c d"], "classification"),
        ("a b,c d,5.0\ne f,g h,4.75\ni j,k l,1\n", ["a b", "c d", 5.0], "regression"),
        ("sentence1;sentence2;score\na b;c d;4,5\ne f;g h;1\n", ["a b", "c d", 4.5], "regression"),
        ("premise,hypothesis,label\na,b,1.0\nc,d,0.0\n", ["a", "b", "1"], "classification"),
    ],
)
def test_glue_layouts_are_recognised(write, contents, first, task):
    rows = wb.read_glue(write(contents, "dev.tsv"))
    assert (list(rows[0].values()), rows.task) == (first, task)
    assert rows.classes == (["0", "1"] if task == "classification" and "label" in rows.columns else None)


def test_a_score_that_is_no_number_is_named(write):
    with pytest.raises(wb.WorkbenchError, match="row 4: the label 'n/a' is not a number"):
        wb.read_glue(write("x,y,z\na,b,0.5\nc,d,2\ne,f,n/a\n"), text="x", pair="y", label="z")


def test_inspect_describes_every_kind_of_file(cli, write, tmp_path):
    files = {
        "choice": write(json.dumps(PASSAGE), "race/1.txt").parent,
        "span": write(squad(QUESTION), "dev.json"),
        "tagging": write("Ann B-PER\nran O\n", "tags.txt"),
        "regression": write("sentence1,sentence2,score\na,b,0.5\n"),
    }
    assert {task: cli("inspect", file, "--json").json["task"] for task, file in files.items()} == {
        task: task for task in files
    }
    records = cli("inspect", wb.write_records({"input_ids": [[1, 2], [3]]}, tmp_path / "shard.gz"), "--json").json
    assert (records["rows"], records["sum_of_input_ids"], records["columns"]["input_ids"]["shape"]) == (
        2,
        6,
        "[1 to 2]",
    )


def test_long_class_numbers_that_a_spreadsheet_wrote_stay_apart(write):
    rows = wb.read_glue(write("text,label\none,1000001.0\ntwo,1000002.0\n"))
    assert rows.classes == rows["label"].tolist() == ["1000001", "1000002"]
