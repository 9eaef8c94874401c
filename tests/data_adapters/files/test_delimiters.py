from pathlib import Path

import pytest

from data_adapters.errors import InputError
from data_adapters.files.delimiters import find_csv_header


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_find_csv_header_below_title_returns_line_delimiter_and_names(delimiter):
    lines = ["Results, week 1; final\n", delimiter.join(['"Song"', "Note", "TIME\r\n"]), "a,b;c\n"]
    header = find_csv_header(Path("a.csv"), lines, ["time", "song"])
    assert header == (2, delimiter, ["song", "note", "time"])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "no header with the columns song, time"),
        (["song,note\n"], "no header"),
        (["song,time,\0\n"], "no header"),
        (["\n", "song;time;Song\n"], "line 2: two columns are named song"),
    ],
)
def test_find_csv_header_with_missing_or_duplicate_column_raises(lines, message):
    with pytest.raises(InputError, match=rf"a\.csv.*{message}"):
        find_csv_header(Path("a.csv"), lines, ["song", "time"])
