"""Whichever way a line is parsed, and wherever a block ends, it has the cells that `csv` gives."""

import csv
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortcutbench import InputError, read_columns
from shortcutbench.data.tables import records
from shortcutbench.data.tables.header import Header

LINES = st.lists(st.text("a,;|\t\0\x1cé'\\", max_size=6) | st.text("a,;| \t\r", max_size=4))


@given(LINES, st.sampled_from(",;|\t"))
def test_lines_without_quotes_are_read_as_csv_reads_them(lines, delimiter):
    def parsed():
        array, header = pa.array(lines, pa.large_string()), Header(0, delimiter, ["a", "b"])
        with patch.object(records, "BLOCK_CELLS", 3):
            blocks = [*records.parse_records(Path("t.csv"), array, header)]
        return [cells for block in blocks for cells in block.cells.to_pylist()]

    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        expected = [cells or [""] for cells in reader]
    except csv.Error:
        with pytest.raises(InputError, match="Check this row's quotes"):
            parsed()
    else:
        assert parsed() == expected


@pytest.mark.parametrize("quote", ["", '"'])
def test_rows_keep_their_lines_across_blocks(tmp_path, monkeypatch, quote):
    monkeypatch.setattr(records, "BLOCK_CELLS", 4)
    (file := tmp_path / "t.csv").write_text(
        f"a,b,\n1,{quote}x{quote},\n\n,,\n,y\na,b,\n3,z,,\n4,w,\n", encoding="utf-8"
    )
    table = read_columns(file, ["a", "b"])
    assert (table["a"].texts(), table["b"].texts()) == (["1", "", "3", "4"], [*"xyzw"])
    assert table.places.lines.tolist() == [2, 5, 7, 8]


def test_the_first_of_two_mistakes_is_named(tmp_path):
    (file := tmp_path / "t.csv").write_text('a,b\n1,2\n3\n4,"5\n', encoding="utf-8")
    with pytest.raises(InputError, match="line 3: found 1 cells"):
        read_columns(file, ["a", "b"])
