"""Multiple choice: a sequence for each option."""

import re

import numpy as np
import pyarrow as pa

from workbench.corpus.examples import Examples
from workbench.corpus.tokens import strings
from workbench.encoding.pieces import Pieces, after_a_space
from workbench.encoding.sequences import Columns, Sequences, Slices, longest_first

_BLANK = re.compile(r"\s*_(?:\s*_)*")


def choice_columns(raw: Examples, pieces: Pieces, sequences: Sequences, max_question_length: int) -> Columns:
    """`[questions, options, tokens]`. The option fills the question's first blank, or else follows the question.

    The passage gives way first, then the question's words that are farthest from the option, and the option last.
    """
    options = raw.column("options")
    n_options = len(options[0])
    owners = np.arange(len(raw)).repeat(n_options)
    halves = [[*_BLANK.split(question, maxsplit=1), ""] for question in raw.column("question").to_pylist()]
    before, after = (Slices.of(pieces.ids(strings([each[half] for each in halves])), owners) for half in (0, 1))
    distinct = raw.column("passage").dictionary_encode()
    passage = Slices.of(pieces.ids(distinct.dictionary), distinct.indices.to_numpy()[owners])

    limit = min(max_question_length, sequences.room)
    option = Slices.of(pieces.ids(after_a_space(options.flatten()))).first(limit)
    n_before, n_after = longest_first(before.lengths, after.lengths, limit - option.lengths)
    passage = passage.first(sequences.room - n_before - option.lengths - n_after)
    columns = sequences.columns([before.last(n_before), option, after.first(n_after)], [passage])
    return {
        name: pa.LargeListArray.from_arrays(np.arange(len(raw) + 1) * n_options, each) for name, each in columns.items()
    }
