import gzip
import json
import struct

import msgpack
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.readers.tasks import tfrecord

COLUMNS = {
    "input_ids": [[1, -2, 2**40], [], [300]],
    "label_ids": [0, 1, 0],
    "weights": [[0.5], [1.5, -2.0], []],
    "name": [b"a", b"", b"\xff"],
}
fuzzing = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


def as_lists(rows):
    return {name: rows.column(name).to_pylist() for name in rows.columns}


def field(number, contents):
    return bytes([number << 3 | 2, len(contents)]) + contents


def example(**features):
    """A tf.train.Example, spelt out from feature.proto's field numbers."""
    return field(1, b"".join(field(1, field(1, name.encode()) + field(2, value)) for name, value in features.items()))


def mindrecord(rows, shards=("a.mindrecord",), rows_per_page=2):
    """A file with the arrays `ids` and `weights`, and the single value `row`."""

    def sized(contents, order="little"):
        return len(contents).to_bytes(8, order) + contents

    def packed(ids):
        codes = [
            next(code for code in range(4) if -(2 ** (8 * 2**code - 1)) <= each < 2 ** (8 * 2**code - 1))
            for each in ids
        ]
        bits = "".join(f"{code:02b}" for code in codes) + "00" * (-len(ids) % 4)
        body = b"".join(each.to_bytes(2**code, "little", signed=True) for each, code in zip(ids, codes, strict=True))
        return len(ids).to_bytes(4, "big") + int(bits or "0", 2).to_bytes(len(bits) // 8, "big") + body

    blobs = [sized(sized(packed(ids), "big") + sized(struct.pack("<2f", row, 0.5), "big")) for row, ids in rows]
    pages = [("BLOB_DATA", blobs[start : start + rows_per_page]) for start in range(0, len(rows), rows_per_page)]
    pages.insert(1, ("RAW_DATA", [sized(msgpack.packb({"row": row})) for row, _ in rows]))
    fields = {
        "ids": {"type": "int64", "shape": [-1]},
        "row": {"type": "int32"},
        "weights": {"type": "float32", "shape": [2, 1]},
    }
    header = {
        "header_size": 2048,
        "page_size": 512,
        "shard_addresses": shards,
        "schema": [{"blob_fields": ["ids", "weights"], "schema": fields}],
    }
    header["page"] = [
        {
            "page_id": n,
            "page_type_id": n,
            "page_type": kind,
            "page_size": len(b"".join(own)),
            "start_row_id": 0,
            "end_row_id": len(own),
        }
        for n, (kind, own) in enumerate(pages)
    ]
    return sized(json.dumps(header).encode()).ljust(2048, b"\0") + b"".join(
        b"".join(own).ljust(512, b"\0") for _, own in pages
    )


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
def test_what_is_written_reads_back(tmp_path, name, monkeypatch):
    monkeypatch.setattr(tfrecord, "_BLOCK_BYTES", 50)
    rows = wb.read_records(wb.write_records(COLUMNS, tmp_path / name).rename(tmp_path / "no-suffix"))
    assert as_lists(rows) == COLUMNS and as_lists(rows[[2, 0, 2]])["label_ids"] == [0, 0, 0]
    assert rows[-1]["input_ids"].tolist() == [300] and [row["name"] for row in rows[::-1]] == COLUMNS["name"][::-1]


def test_the_bytes_are_tensorflows(tmp_path):
    record = example(
        a=field(3, field(1, b"\x01\xac\x02")), b=field(2, field(1, struct.pack("<f", 0.5))), c=field(1, field(1, b"hi"))
    )
    written = wb.write_records({"a": [[1, 300]], "b": [0.5], "c": ["hi"]}, tmp_path / "a").read_bytes()
    assert written[:8] == len(record).to_bytes(8, "little") and written[12:-4] == record
    assert tfrecord.crc32c(b"123456789") == 0xE3069283  # CRC-32C's check value
    assert tfrecord.framed(b"") == bytes(8) + bytes.fromhex("29039807d8ea82a2")


def test_lists_that_are_not_packed_are_read_too(write):
    records = [example(a=field(3, b"\x08\x01\x08\x02")), example(a=b""), example(a=field(3, field(1, b"\x03")))]
    assert as_lists(wb.read_records(write(b"".join(map(tfrecord.framed, records))))) == {"a": [[1, 2], [], [3]]}


def test_a_schema_picks_columns_types_shapes_and_rows(tmp_path, write):
    columns = {"grid": [[1, 2, 3, 4]] * 3, "one": [5, 6, 700], "bytes": [[b"a", b"bc"]] * 3, "other": [0] * 3}
    file = wb.write_records(columns, tmp_path / "a")

    def read(n_rows=2, **changes):
        columns = {
            "grid": {"type": "int16", "shape": [2, -1]},
            "one": {"type": "int8", "rank": 0},
            "bytes": {"type": "uint8", "shape": [-1, 3]},
        }
        return wb.read_records(
            [file, write(file.read_bytes(), "b")],
            write(json.dumps({"numRows": n_rows, "columns": columns | changes}), "s.json"),
        )

    assert as_lists(read()) == {
        "grid": [[[1, 2], [3, 4]]] * 2,
        "one": [5, 6],
        "bytes": [[[97, 32, 32], [98, 99, 32]]] * 2,
    }
    assert read()["grid"].dtype == np.int16 and len(read(4, one={"type": "int32", "rank": 0})) == 4
    with pytest.raises(wb.WorkbenchError, match="record 3: one does not fit the type int8"):
        read(3)
    with pytest.raises(wb.WorkbenchError, match=r"record 1: grid has 4 values, unlike the shape \[3\]"):
        read(grid={"type": "int64", "shape": [3]})


def test_column_sets_map_other_names_and_list_what_is_there(tmp_path):
    file = wb.write_records(
        {"input_ids": [[1]], "attention_mask": [[1]], "segment_ids": [[0]], "label_ids": [3]}, tmp_path / "a"
    )
    rows = wb.read_records(file, columns="regression", rename={"attention_mask": "input_mask"})
    assert rows["input_mask"].shape == (1, 1) and rows["label_ids"].dtype == np.float32
    with pytest.raises(wb.WorkbenchError, match="attention_mask, input_ids, label_ids, segment_ids"):
        wb.read_records(file, columns="squad_training")


def test_a_folder_gives_its_data_files_in_natural_order(tmp_path, write):
    for number in (10, 2):
        wb.write_records({"n": [number] * 2}, tmp_path / f"d/part-{number}")
    write("0 1", "d/part-2.index"), write("{}", "d/schema.json"), write("x", "d/LICENSE")
    assert wb.read_records(tmp_path / "d")["n"].tolist() == [2, 2, 10, 10]


def test_every_changed_byte_and_every_cut_names_its_record(tmp_path, write):
    good = wb.write_records({"a": [1, 2]}, tmp_path / "good").read_bytes()
    for place in range(len(good)):
        changed = good[:place] + bytes([good[place] ^ 16]) + good[place + 1 :]
        for damaged in [changed, good[:place]] if place % (len(good) // 2) else [changed]:
            with pytest.raises(wb.WorkbenchError, match=f"bad, record {1 + 2 * place // len(good)}:"):
                wb.read_records(write(damaged, "bad"))
    with pytest.raises(wb.WorkbenchError, match="cut short"):
        wb.read_records(write(gzip.compress(good)[:-5], "bad"))


def test_an_oversized_record_is_refused_before_it_is_read(write):
    length = (2**40).to_bytes(8, "little")
    with pytest.raises(wb.WorkbenchError, match="record 1: it claims"):
        wb.read_records(write(length + tfrecord._checksum(length).to_bytes(4, "little")))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (example(b=b""), "the columns b"),
        (example(a=field(2, b"")), "float_list here"),
        (b"\xff", "not a tf.train.Example"),
        (example(a=b"\x1a\x05"), "damaged"),
    ],
)
def test_a_record_unlike_the_others_is_named(write, second, message):
    with pytest.raises(wb.WorkbenchError, match=f"record 2: .*{message}"):
        wb.read_records(write(tfrecord.framed(example(a=field(3, b"\x08\x01"))) + tfrecord.framed(second)))


@fuzzing
@given(st.lists(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=9), min_size=1, max_size=5))
def test_mindrecords_integers_of_every_width_come_back(write, arrays):
    rows = wb.read_records(write(mindrecord(list(enumerate(arrays))), "a.mindrecord"))
    ids = [np.atleast_1d(row).tolist() for row in rows["ids"]]
    assert ids == arrays and rows["row"].tolist() == rows["weights"][:, 0, 0].tolist() == list(range(len(arrays)))


def test_one_shard_brings_the_others_and_a_missing_one_is_an_error(write):
    first, second = (write(mindrecord([(row, [1, 2])], ["s0", "s1"]), f"d/s{row}") for row in (0, 1))
    write("SQLite", "d/s0.db")
    assert wb.read_records(second)["row"].tolist() == wb.read_records(first.parent)["row"].tolist() == [0, 1]
    second.unlink()
    assert len(wb.read_records([first])) == 1
    with pytest.raises(wb.WorkbenchError, match="s1 is missing"):
        wb.read_records(first)


def test_a_cut_mindrecord_names_its_record(write):
    with pytest.raises(wb.WorkbenchError, match="record 3: the file is cut short"):
        wb.read_records(write(mindrecord([(row, [1]) for row in range(3)])[:-500], "a.mindrecord"))


@settings(fuzzing, max_examples=400)
@given(
    is_mindrecord=st.booleans(),
    edits=st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=3)), min_size=1, max_size=3),
)
def test_fuzzed_files_are_read_or_refused_in_one_line(write, is_mindrecord, edits):
    good = (
        mindrecord([(row, [1, 70_000]) for row in range(3)])
        if is_mindrecord
        else example(a=field(3, b"\x08\x01"), b=field(1, field(1, b"x")))
    )
    places, data = (
        [place for place, byte in enumerate(good) if any(good[max(0, place - 7) : place + 7])],
        bytearray(good),
    )
    for share, new in edits:
        place = places[int(share * (len(places) - 1))]
        data[place : place + len(new)] = new
    try:  # a TFRecord's checksums are made to fit, so that the damage reaches the parser
        assert (
            0
            < len(
                list(
                    wb.read_records(
                        write(
                            bytes(data) if is_mindrecord else tfrecord.framed(good) + tfrecord.framed(bytes(data)),
                            "a.mindrecord",
                        )
                    )
                )
            )
            <= 3
        )
    except wb.WorkbenchError as error:
        assert "a.mindrecord" in str(error)
