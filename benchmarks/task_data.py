"""Reading TFRecord beside the `tfrecord` package, and encoding RACE beside a loop over the texts."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import isolated, main, report, timed

import workbench as wb

BERT, RACE_LENGTH = "google-bert/bert-base-uncased", 384


def uncached(work: Callable[[], Any]) -> Any:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WORKBENCH_CACHE"] = cache
        return work()


def reading(file: Path, is_ours: bool) -> tuple[float, int]:
    if is_ours:
        read = wb.read_records
        return timed(lambda: uncached(lambda: read(file).summary()["sum_of_input_ids"]), 3)
    from tfrecord.reader import tfrecord_loader

    return timed(lambda: sum(int(row["input_ids"].sum()) for row in tfrecord_loader(str(file), None)), 3)


def tfrecord(data: Path) -> None:
    records = (data / "tfrecord/mrpc/train.tf_record").read_bytes()
    for copies in (1, 25):
        with tempfile.NamedTemporaryFile() as file:
            file.write(records * copies), file.flush()
            (ours, total), (peer, expected) = (isolated(reading, Path(file.name), is_ours) for is_ours in (True, False))
        assert total == expected
        report(f"{3668 * copies:,} records", ours, peer, "tfrecord", f"{3668 * copies / ours:,.0f} a second.")


def race_loop(questions: wb.Examples, tokenizer: Any) -> np.ndarray:
    """Each passage is tokenized once here too."""
    passages, rows = {}, []
    for row in questions:
        if row["passage"] not in passages:
            passages[row["passage"]] = tokenizer.encode(row["passage"], add_special_tokens=False, verbose=False)
        for option in row["options"]:
            before, _, after = row["question"].partition("_")
            first = tokenizer.encode(f"{before} {option} {after.lstrip('_ ')}", add_special_tokens=False)[:128]
            second = passages[row["passage"]][: RACE_LENGTH - 3 - len(first)]
            ids = [tokenizer.cls_token_id, *first, tokenizer.sep_token_id, *second, tokenizer.sep_token_id]
            padding = [0] * (RACE_LENGTH - len(ids))
            rows.append(
                [ids + padding, [1] * len(ids) + padding, [0] * (len(first) + 2) + [1] * (len(second) + 1) + padding]
            )
    return np.array(rows, np.int32)[:, 0].reshape(-1, 4, RACE_LENGTH)


def encoding(data: Path, is_ours: bool) -> tuple[float, np.ndarray]:
    from transformers import AutoTokenizer

    questions, tokenizer, encode = (
        wb.read_race(data / "race/dev.jsonl.gz"),
        AutoTokenizer.from_pretrained(BERT),
        wb.encode,
    )
    if is_ours:
        return timed(lambda: uncached(lambda: encode(questions, tokenizer, RACE_LENGTH)["input_ids"].copy()), 3)
    return timed(lambda: race_loop(questions, tokenizer), 3)


def race(data: Path) -> None:
    (ours, ids), (peer, expected) = (isolated(encoding, data, is_ours) for is_ours in (True, False))
    report(
        "RACE dev", ours, peer, "the loop", f"{(ids != expected).any(2).sum()} of {4 * len(ids):,} sequences differ."
    )


if __name__ == "__main__":
    main({"tfrecord": tfrecord, "race": race}, __doc__)
