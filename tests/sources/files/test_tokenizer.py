"""The tokenizer agrees with `str.split`, for cells of any length and characters."""

import numpy as np
import pytest

from airq_core.sources.files.blocks import Block
from airq_core.sources.files.sheets import Sheet
from airq_core.sources.files.tokenizer import TokenizedBlock


@pytest.mark.parametrize("max_length", [1, 8, 9, 13, 60])
def test_tokenized_cells_match_str_split(max_length):
    rng = np.random.default_rng(max_length)

    def generate_cell():
        return "a" * rng.integers(max_length) + rng.choice(["", "b", "é", "京"])

    rows = [[generate_cell() for _ in range(rng.integers(1, 6))] for _ in range(300)]
    table = TokenizedBlock(Block(Sheet(), "", ["x", "y", "z"], records=list(map("\t".join, rows))))
    expected = [(*row, "", "")[:3] for row in rows]
    codes, distinct = table.find_distinct_rows(range(3))
    assert [distinct[code] for code in codes] == expected
    assert len(distinct) == len(set(expected))
    assert table.encode_columns([0, 2]).map_texts().T.tolist() == [[row[0], row[2]] for row in expected]
    assert table.cell_counts.tolist() == [min(len(row), 3) for row in rows]
