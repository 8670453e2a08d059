"""One id in many spellings, ids that must stay apart, and ids that cannot be used."""

import random
from base64 import b64encode
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.cli import main
from monitor.config import Config
from monitor.decode import Intake, ids
from monitor.decode.columns import Field, FieldKind
from monitor.errors import InputError
from monitor.sources.files import read_files
from monitor.sources.files.arrow import row_batches
from monitor.sources.registry.avro import AvroReader
from monitor.sources.registry.rest_api import Schema
from tests.decode.feed import NOW, Feed

ONE = UUID("3f2b8c1e-9a4d-4e6f-b1c2-7d8e9f0a1b2c")
SPELLINGS = {
    "101": ["101", "101.0", "101.000000", "1.01e+02", '="101"', '="101.0"'],
    "-7": ["-7.0"],
    "100000": ["1e+05", "1E+05", "1E+5"],
    "12000000": ["1.2e+07", "1.2E7"],
    "1200000000000": ["1.2e+12"],
    "123456789012": ["1.23456789012E11", "1.23456789012E+11", "1.23456789012e+11", "123456789012.0"],
    "1234567890123456789": ["1234567890123456789.00", "1234567890123456789.0"],
    "00101": ['="00101"'],
    str(ONE): [
        *(str(ONE).upper(), f"{{{ONE}}}", f"{{{ONE}}}".upper(), ONE.urn, ONE.urn.upper()),
        b64encode(ONE.bytes).decode(),
    ],
    f"{ONE}#2": [f"{ONE}#2".upper()],
}
APART = [
    *("7", "007", "007.0", "+7", "abc", "ABC", "12e345", "12E345", "4E10", "40000000000", "1234e567", "1e5"),
    *("1.1", "1.10", "1.0.0", "10.0.0.1", "1.5e-07", "1.25e+01", "NA#1", "nana", "a\0b", "é", "=1", "YQ=="),
    *(ONE.hex, ONE.hex.upper(), f"REQ-{ONE}".upper(), "1234567890123456789"),
]
LOST = {
    "4.20117E+15": "spreadsheet",
    "1.23457E+11": "spreadsheet",
    "1.2E+12": "spreadsheet",
    "1.23457e+11": "spreadsheet",
    "1.79e+18": "2^53",
    "1.2345678901234568E18": "2^53",
    "9007199254740994.0": "2^53",
    "1234567890123456768.000000": "2^53",
    "1e+999": "2^53",
}
NULLS = ["", " ", "\\N", "NULL", "null", " NA ", "nan", "NaN", "None", "<NA>", "#N/A", '=""']


def from_kafka(values, where, **config):
    path = {"body": "id", "key": "key:", "header": "header:id"}[where]
    feed = Feed(labels={"fields": {"id": path}}, **config)
    raw = [value if isinstance(value, bytes) else value.encode() for value in values]
    bodies = [{"label": 1} | ({"id": value} if where == "body" else {}) for value in values]
    events = feed.labels(*bodies, keys=raw, headers=[[("id", each)] for each in raw])
    return list(events.ids) if events else [], feed


@pytest.fixture
def from_file(tmp_path):
    """The ids of a file that has both sides in each row."""

    def read(values, form):
        path = tmp_path / "scored"
        if form == "parquet":
            pq.write_table(
                pa.table({"id": values, "score": [1] * len(values), "label": [1] * len(values)}), path
            )
        elif form == "json":
            path.write_text("".join(f'{{"id": {value}, "score": 1, "label": 1}}\n' for value in values))
        else:
            path.write_text("id,score,label\n" + "".join(f"{value},1,1\n" for value in values))
        predictions, labels = read_files(Config(), Intake(), path, None, now=NOW, on_progress=lambda _: None)
        assert predictions.ids == labels.ids
        return list(labels.ids)

    return read


@pytest.mark.parametrize("normal", SPELLINGS)
def test_each_spelling_gives_the_normal_form(normal, from_file):
    for written in SPELLINGS[normal]:
        for where in ("body", "key", "header"):
            assert from_kafka(["a", written], where)[0] == ["a", normal]
        for form in ("csv", "parquet"):
            assert from_file(["a", written], form) == ["a", normal]


def test_other_ids_are_left_as_they_are(from_file):
    assert from_kafka(APART, "body")[0] == from_file(APART, "parquet") == APART


def test_exact_numbers_are_read_in_full(from_file):
    written = ["1.23456789012E11", "1234567890123.0", "9007199254740992.0", "1e5", "1.10"]
    assert from_file(written, "json") == ["123456789012", "1234567890123", str(2**53), "100000", "1.10"]
    assert from_file([123457000000.0, 2.0**53], "parquet") == ["123457000000", str(2**53)]
    assert from_file(pa.array([1e6, 2**24], pa.float32()), "parquet") == ["1000000", str(2**24)]
    assert from_file([Decimal(2**60), Decimal("1.00")], "parquet") == [str(2**60), "1"]


def test_sixteen_bytes_are_a_uuid_unless_they_are_text(from_file):
    raw = [ONE.bytes, UUID(int=7).bytes, b"req-000000000001", "\u00e9".encode() * 8, b"\xff"]
    expected = [str(ONE), str(UUID(int=7)), "req-000000000001", "\u00e9" * 8, "\\xff"]
    assert from_kafka(raw, "key")[0] == from_kafka(raw, "header")[0] == from_file(raw, "parquet") == expected
    assert from_file(pa.array(raw[:4], pa.binary(16)), "parquet") == expected[:4]


def from_avro(type_, payload):
    text = f'{{"type": "record", "name": "L", "fields": [{{"name": "id", "type": {type_}}}]}}'
    feed = Feed(labels={"value": 1})
    return feed.labels(AvroReader(Schema("AVRO", text, {}))(payload)), feed


def test_avro_bytes_and_floats():
    assert from_avro('"bytes"', b"\x20" + ONE.bytes)[0].ids == [str(ONE)]
    assert from_avro('{"type": "fixed", "name": "F", "size": 16}', ONE.bytes)[0].ids == [str(ONE)]
    assert from_avro('"float"', np.float32(101).tobytes())[0].ids == ["101"]
    events, feed = from_avro('"float"', np.float32(2**24 + 2).tobytes())
    assert events is None
    assert "the id 16777218 has lost digits" in feed.intake.explain()[0]


@pytest.mark.parametrize("written", LOST)
def test_lost_digits_stop_a_file_and_are_rejected_from_kafka(written, from_file):
    for form, place in (("csv", "line 3"), ("json", "line 2"), ("parquet", "row 2")):
        with pytest.raises(InputError) as raised:
            from_file(["1", written], form)
        assert f"{place}: the id {written} has lost digits" in str(raised.value)
        assert LOST[written] in str(raised.value)
    kept, feed = from_kafka(["1", written], "key")
    assert (kept, feed.rejected) == (["1"], {"bad_id": 1})
    assert f"offset 11: the id {written} has lost digits" in feed.intake.explain()[0]


@pytest.mark.parametrize(("type_", "limit"), [(pa.float64(), 53), (pa.float32(), 24)])
def test_a_float_column_past_its_limit_ends_a_replay(type_, limit, tmp_path, capsys):
    table = pa.table({"id": pa.array([1.0, 2.0**limit + 2], type_), "score": [1, 1], "label": [1, 1]})
    pq.write_table(table, tmp_path / "scored.parquet")
    assert main(["replay", str(tmp_path / "scored.parquet")]) == 2
    error = capsys.readouterr().err
    assert f"row 2: the id {2**limit + 2}" in error
    assert f"2^{limit}" in error


def test_a_null_marker_is_no_id(from_file):
    for marker in NULLS:
        kept, feed = from_kafka(["a", marker], "body")
        assert (kept, feed.rejected) == (["a"], {"bad_id": 1})
        for form in ("csv", "parquet"):
            assert len(set(from_file([marker, marker], form))) == 2


def test_a_paired_record_needs_no_id_but_may_not_have_a_lost_one():
    feed = Feed(predictions={"topic": "all"}, labels={"topic": "all"})
    sent = feed.send("all", *({"id": id_, "score": 1, "label": 1} for id_ in ("NULL", "4.20117E+15", "5.0")))
    assert [[id_[0] for id_ in events.ids] for events in sent] == [["\0", "5"]] * 2
    assert feed.intake.rejected.total() == 2


def test_items_take_the_normal_form_of_their_message():
    feed = Feed(predictions={"items": "scores", "fields": {"score": "item:"}})
    written = ("101.0", str(ONE).upper(), "NULL", "4.20117E+15")
    predictions = feed.predictions(*({"id": id_, "scores": [1, 1]} for id_ in written))
    labels = feed.labels(*({"id": f"{id_}#{n}", "label": 1} for id_ in written[:2] for n in range(2)))
    assert predictions.ids == labels.ids == ["101", "101#1", str(ONE), f"{ONE}#1"]
    assert feed.rejected == {"bad_id": 4}


def test_spellings_are_sampled_alike():
    whole, floats = (
        from_kafka([f"{n}{end}" for n in range(99)], "body", sample=0.5)[0] for end in ("", ".0")
    )
    assert whole == floats
    assert 30 < len(whole) < 70


def test_a_null_marker_is_a_missing_time():
    feed = Feed()
    feed.labels({"id": 1, "label": 1, "timestamp": "\\N"}, timestamps=[-1])
    assert "`timestamp` is missing or empty" in feed.intake.explain()[0]


def test_the_screen_misses_nothing():
    draw, field = random.Random(1), Field("id", FieldKind.ID)
    pool = [*(text for texts in SPELLINGS.values() for text in texts), *APART, *LOST, *NULLS, "x" * 1025]
    for _ in range(500):
        values = draw.choices(pool, k=draw.randint(1, 3))
        sliced = pa.record_batch({"id": ["skipped", *values]}).slice(1)
        (batch,) = row_batches([sliced], ["id"], {field: (0, "")}, len(values))
        assert ids.read_ids(values) == ids.read_ids(batch.columns[field]) == list(map(ids.id_text, values))


@pytest.mark.parametrize("id_", [str(ONE), ONE.hex, "req-123", "ORD-123", "txn-9", "a.b", "123"])
def test_ordinary_ids_are_not_looked_at_one_by_one(id_):
    column = [id_, id_]
    assert ids.read_ids(column) is column  # it is copied as soon as one id needs a closer look
