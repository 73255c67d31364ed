import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.batching.padding import batches_by_length


@given(st.integers(0, 120), st.integers(1, 130), st.integers(1, 70), st.booleans())
def test_every_target_comes_once_after_its_input(n_tokens, bptt, batch_size, backwards):
    ids = np.arange(n_tokens)
    reader = wb.TextReader(ids, bptt, batch_size, backwards)
    windows = list(reader)
    assert len(windows) == len(reader)
    assert all(x.shape == y.shape and len(x) == batch_size and 0 < x.shape[1] <= bptt for x, y in windows)
    if n_tokens < 2:
        assert not windows
        return
    inputs, targets = (torch.cat(parts, dim=1).flatten() for parts in zip(*windows, strict=True))
    stream = (ids[::-1] if backwards else ids).tolist()
    assert targets[targets != -100].tolist() == stream[1:]
    assert inputs[targets != -100].tolist() == stream[:-1]


def test_two_loops_are_independent():
    reader = wb.TextReader([np.arange(5), np.arange(5, 10, dtype=np.uint16)], bptt=3)
    assert [(a[0, 0].item(), b[0, 0].item()) for (a, _), (b, _) in zip(reader, reader, strict=True)] == [
        (0, 0),
        (3, 3),
        (6, 6),
    ]


@pytest.mark.parametrize("arguments", [([1, 2], 0), ([1, 2], 1, 0), ([0.5, 1.5],), (["a", "b"],)])
def test_bad_arguments(arguments):
    with pytest.raises(wb.WorkbenchError):
        wb.TextReader(*arguments)


@given(st.lists(st.integers(1, 300), min_size=1, max_size=80), st.integers(1, 9), st.integers(1, 500))
def test_length_sorted_batches_hold_each_row_once_within_the_budget(lengths, max_rows, max_tokens):
    lengths = np.array(lengths)
    ordered = batches_by_length(lengths, max_rows, max_tokens)
    mixed = batches_by_length(lengths, max_rows, max_tokens, np.random.default_rng(0))
    assert sorted(np.concatenate(ordered)) == sorted(np.concatenate(mixed)) == list(range(len(lengths)))
    assert len(ordered) == len(mixed)
    assert all(
        len(rows) == 1 or (len(rows) <= max_rows and len(rows) * lengths[rows].max() <= max_tokens) for rows in ordered
    )
