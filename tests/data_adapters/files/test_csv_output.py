import pandas as pd
import pytest

from data_adapters.files.csv_output import encode_for_spreadsheet, format_csv, format_dataframe_csv


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "  =1"])
def test_format_csv_with_formula_prefixes_apostrophe(cell):
    assert format_csv(["a"], [[cell]]) == f"a\n'{cell}\n"


def test_format_csv_with_numbers_and_text_only_quotes_delimiters():
    text = format_csv("abcd", [[-1.5, None, "a=b", "x,y"]])
    assert text == 'a,b,c,d\n-1.5,,a=b,"x,y"\n'


def test_format_dataframe_csv_with_missing_values_writes_empty_cells_and_keeps_integers():
    counts = pd.array([3, None], dtype="Int64")
    table = pd.DataFrame({"song": ["=x", None], "count": counts, "score": [None, -0.25]})
    assert format_dataframe_csv(table) == "song,count,score\n'=x,3,\n,,-0.25\n"


def test_encode_for_spreadsheet_adds_byte_order_mark_only_for_non_ascii_text():
    assert encode_for_spreadsheet("song\nBjork\n") == b"song\nBjork\n"
    assert encode_for_spreadsheet("song\nBjörk\n") == b"\xef\xbb\xbfsong\nBj\xc3\xb6rk\n"
