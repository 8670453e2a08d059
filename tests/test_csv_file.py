import csv
import io

import pyarrow as pa
import pytest

from monitor.outputs.csv_file import write_csv


def written(*tables):
    file = io.BytesIO()
    write_csv(file, tables[0].schema, tables)
    return file.getvalue().decode()


def cells(table):
    return list(csv.reader(io.StringIO(written(table), newline="")))


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", " =A1", '=A("b,c")', "-1\n"]
)
def test_a_formula_stays_text_in_cells_and_in_the_header(text):
    column = pa.array([text, "plain"])
    table = pa.table({text: column, "coded": column.dictionary_encode()})
    assert cells(table) == [[f"'{text}", "coded"], [f"'{text}"] * 2, ["plain"] * 2]


@pytest.mark.parametrize("text", ["-1", "+1", "-0.5", "-1e-7", "a=b", 'a "b", c', "two\nlines", " é "])
def test_numbers_and_other_text_are_unchanged(text):
    assert cells(pa.table({"a": [text], "b": [-1.5]}))[1] == [text, "-1.5"]


def test_tables_follow_one_header():
    times = pa.array([1500, None], pa.timestamp("ms", "UTC"))
    table = pa.table({"id": ["a;=b", None], "at": times, "score": [0.1 + 0.2, None]})
    rows = '"a;=b",1970-01-01T00:00:01.500Z,0.30000000000000004\n,,\n'
    assert written(table, table[:0], table) == f"id,at,score\n{rows}{rows}"
