from itertools import islice

import pytest
import torch
from torch.utils.data import DataLoader

import workbench as wb

ROWS = wb.Examples.of({"n": list(range(23)), "input_ids": [[row] * (1 + row % 3) for row in range(23)]})


def numbers(batches):
    return [number for batch in batches for number in batch["n"].tolist()]


@pytest.mark.parametrize("n_workers", [0, 1, 2])
@pytest.mark.parametrize("world_size", [1, 2, 3, 4, 5])
def test_every_row_comes_once_and_equal_rows_take_equal_steps(world_size, n_workers):
    for equal_rows in (False, True):
        loaders = [
            wb.example_batches(ROWS, 2, seed=1, rank=rank, world_size=world_size, equal_rows=equal_rows)
            for rank in range(world_size)
        ]
        by_rank = [list(DataLoader(loader, batch_size=None, num_workers=n_workers)) for loader in loaders]
        assert list(map(numbers, by_rank)) == list(map(numbers, loaders)) and list(map(len, by_rank)) == list(
            map(len, loaders)
        )
        real = [
            batch["n"][batch.get("is_real_example", torch.ones_like(batch["n"])) > 0]
            for own in by_rank
            for batch in own
        ]
        assert sorted(torch.cat(real).tolist()) == list(range(23))
    assert len({len(numbers(own)) for own in by_rank}) == 1


def test_a_fold_is_selected_before_it_is_shuffled_and_each_epoch_differs():
    batches = wb.example_batches(ROWS, 4, indices=range(10), seed=3)
    first = numbers(batches)
    assert first == numbers(batches) and sorted(first) == list(range(10))
    batches.set_epoch(1)
    assert numbers(batches) != first and numbers(wb.example_batches(ROWS[:10], 4, seed=3, repeat=2)) == first + numbers(
        batches
    )


def test_the_remainder_is_kept_unless_dropped():
    assert numbers(wb.example_batches(ROWS, 10)) == list(range(23))
    assert numbers(wb.example_batches(ROWS, 10, drop_remainder=True)) == list(range(20))
    assert list(wb.example_batches(ROWS, 30, drop_remainder=True, repeat=None)) == []


def test_fixed_steps_go_on_where_the_last_epoch_stopped():
    batches = wb.example_batches(ROWS, 5, steps_per_epoch=3)
    batches.set_epoch(1)
    assert len(batches) == 3 and numbers(batches) == [*range(15, 23), *range(5)]
    assert numbers(islice(wb.example_batches(ROWS, 23, repeat=None), 4)) == list(range(23)) * 4


def test_files_are_shuffled_whole(tmp_path):
    rows = wb.read_records(
        [wb.write_records({"n": [10 * file, 10 * file + 1]}, tmp_path / str(file)) for file in range(6)]
    )
    found = numbers(wb.example_batches(rows, 5, seed=0, shuffle="files"))
    assert found != sorted(found) == rows["n"].tolist() and [number + 1 for number in found[::2]] == found[1::2]


def test_columns_are_chosen_padded_and_cast():
    (batch,) = wb.example_batches(ROWS[:3], columns=["input_ids"], cast=torch.int32)
    assert batch.keys() == {"input_ids"} and batch["input_ids"].dtype == torch.int32
    assert batch["input_ids"].tolist() == [[0, 0, 0], [1, 1, 0], [2, 2, 2]]
    with pytest.raises(wb.WorkbenchError, match="cannot hold"):
        list(wb.example_batches(wb.Examples.of({"n": [300]}), cast={"n": torch.int8}))
    with pytest.raises(wb.WorkbenchError, match="it has n, input_ids"):
        wb.example_batches(ROWS, columns=["m"])


def test_targets_past_a_cut_no_longer_count():
    columns = {
        "input_ids": [[1, 2, 3, 4, 0]],
        "input_mask": [[1, 1, 1, 1, 0]],
        "start_positions": [1],
        "end_positions": [3],
    }
    columns |= {"is_impossible": [0], "masked_lm_positions": [[1, 3, 0, 0]], "masked_lm_weights": [[1.0, 1, 0, 0]]}
    (cut,), (trimmed,) = (
        wb.example_batches(wb.Examples.of(columns), **options) for options in ({"max_length": 3}, {"trim": True})
    )
    assert [cut[name][0].tolist() for name in columns] == [[1, 2, 3], [1, 1, 1], 0, 0, 1, [1, 0, 0, 0], [1, 0, 0, 0]]
    assert (trimmed["input_ids"].tolist(), trimmed["end_positions"].tolist()) == ([[1, 2, 3, 4]], [3])
