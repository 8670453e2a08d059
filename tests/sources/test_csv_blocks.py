"""Plain lines are parsed a block at a time, which must give what the careful parser gives."""

import random

import pytest

from monitor.decode.columns import Field, FieldKind
from monitor.sources.files import csv_rows
from monitor.sources.files.reading import ReadSizes

FIELDS = [Field("id", FieldKind.ID), Field("label", FieldKind.CATEGORY)]
ODD = [
    *("", ",,", " , ,", "id,note,label", "a,b", "a,b,c,d", ",x,1", "(3 rows)", "é,x, 1 ", "\udcff,x,1"),
    *('a,"two\nlines",1', 'a,"open,1', 'a,shut",1', '"a" b,x,1', 'a,"\\"x\\"",1', '"a","x,y","0"'),
]


def read(text):
    blocks = [text[at : at + 64] for at in range(0, len(text), 64)]
    batches = list(csv_rows.read_csv(blocks, FIELDS, ReadSizes(batch_rows=20)))
    return [(batch.columns, batch.place.tolist(), batch.broken) for batch in batches]


@pytest.mark.parametrize("ending", ["", ","])
def test_odd_lines_read_the_same_wherever_they_fall(monkeypatch, ending):
    monkeypatch.setattr(csv_rows, "_PLAIN_LINES", 3)
    rng = random.Random(0)
    for _ in range(100):
        lines = [rng.choice(ODD) if rng.random() < 0.08 else f"{n},x,{n % 2}{ending}" for n in range(60)]
        text = "\n".join(["id,note,label", *lines])
        with monkeypatch.context() as careful:
            careful.setattr(csv_rows._CsvParser, "_plain_rows", lambda *_: [])
            expected = read(text)
        assert read(text) == expected
