"""One table in the layouts and encodings that tools write, and files that no tool should write."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import monitor
from monitor.cli import main
from monitor.config import Config
from monitor.decode import Intake
from monitor.errors import InputError
from monitor.sources.files import read_files
from monitor.sources.files.reading import ReadSizes
from tests.driver import cells, row_of
from tests.sources.test_files import NOW, Read

ROWS = [{"id": id_, "score": p, "label": y} for id_, p, y in [("a", 0.9, 1), ("é", 0.8, 0), ("c", 0.1, 1)]]
FRAME = pd.DataFrame(ROWS)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
LINES = FRAME.to_json(orient="records", lines=True, force_ascii=False)


def table(header, row, end=""):
    return header + "\n" + "".join(row.format(n=n, **values) + "\n" for n, values in enumerate(ROWS, 1)) + end


def noted(note):
    return table("id,note,score,label", "{id}," + note + ",{score},{label}")


FORMS = {
    "array": json.dumps(ROWS),
    "pretty-array": json.dumps(ROWS, indent=2),
    "pretty-objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "array-in-an-object": json.dumps({"count": 3, "rows": ROWS}, indent=1),
    "lists-by-column": json.dumps(FRAME.to_dict("list")),
    **{f"pandas-{orient}": FRAME.to_json(orient=orient) for orient in ("columns", "split", "table", "index")},
    "encoded-twice": "\n".join(json.dumps(json.dumps(row)) for row in ROWS),
    "array-encoded-twice": json.dumps(list(map(json.dumps, ROWS))),
    "wrapped-structs": FRAME.to_dict("list") | {"id": [{"string": row["id"]} for row in ROWS]},
    "utf-16": CSV.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-big-endian-json": ("\ufeff" + LINES).encode("utf-16-be"),
    "commas-after-lines": LINES.replace("}", "},"),
    "json-stray-byte": LINES.encode().replace(b"}", b',"note":"\xe9"}'),
    "row-names": table('"id" "score" "label"', '"r{n}" "{id}" {score} {label}'),
    "bare-row-names": table("id,score,label", "{n},{id},{score},{label}"),
    "trailing-separator": table("id,score,label", '"{id}",{score},{label},'),
    "backslash-quotes": noted(r'"said \"a, b\" in C:\\"'),
    "backslash-quote-last": noted(r'"5\""'),
    "backslash-quotes-on-two-lines": noted('"one\n\\"two\\""'),
    "backslash-before-closing-quote": noted('"C:\\dir\\"'),
    "excel-separator-line": "sep=;\n" + CSV.replace(",", ";"),
    "powershell": "#TYPE System.Management.Automation.PSCustomObject\n" + CSV,
    "psql": table(" id | score | label\n----+-------+------", " {id} | {score} | {label}", "(3 rows)\n"),
    "sqlcmd": table("id,score,label\n--,-----,-----", "{id},{score},{label}", "\n(3 rows affected)\n"),
}


@pytest.mark.parametrize("block", [29, 1 << 18])
@pytest.mark.parametrize("form", FORMS)
def test_every_layout_gives_the_same_rows(tmp_path, form, block):
    read = Read(tmp_path, FORMS[form], sizes=ReadSizes(block_bytes=block))
    assert read.predictions == [("a", 0, 1), ("é", 0, 1), ("c", 0, 0)]
    assert (read.labels, read.rejected) == ([("a", 0, 1), ("é", 0, 0), ("c", 0, 1)], {})


def test_a_long_array_is_read_in_batches_and_its_records_are_numbered(tmp_path):
    rows = [{"id": f"],{n}", "score": 1, "label": 1} for n in range(40)]
    read = Read(
        tmp_path, json.dumps([*rows[:30], None, *rows[30:]]), sizes=ReadSizes(batch_rows=5, block_bytes=50)
    )
    assert [row[0] for row in read.labels] == [row["id"] for row in rows]
    assert len(read.events) > 10
    assert "record 31: the record is not a JSON object" in read.explained


def test_one_record_of_lists_is_not_taken_for_a_table(tmp_path):
    config = {"items": "score", "fields": {"score": "item:"}}
    read = Read(tmp_path, '{"id": "a", "score": [0.9, 0.1]}', "id,label\na,1\n", predictions=config)
    assert read.predictions == [("a", 0, 1), ("a#1", 0, 0)]


@pytest.mark.parametrize("rows", ["1,0,1,1\n2,0,1,0\n", "a,0.9,1,0\nb,0.1,1,1\n"])
def test_an_extra_cell_that_may_not_be_a_row_name_shifts_nothing(tmp_path, rows):
    read = Read(tmp_path, "id,score,label\n" + rows)
    assert (read.events, read.rejected) == ([], {"malformed": 2})


def test_backslash_quotes_are_undone_in_a_used_cell(tmp_path):
    assert Read(tmp_path, 'id,score,label\n"a\\"b\\N",1,1\n').labels == [('a"b\\N', 0, 1)]


def test_a_stray_byte_is_rejected_but_a_replacement_character_is_text(tmp_path):
    for content in (CSV, LINES):
        read = Read(
            tmp_path,
            content.replace("é", "\ufffd").encode().replace(b"c,", b"\xe9,").replace(b'"c"', b'"\xe9"'),
        )
        assert ([row[0] for row in read.labels], read.rejected) == (["a", "\ufffd"], {"malformed": 1})
        assert "not UTF-8" in read.explained


@pytest.mark.parametrize(
    ("start", "repeated", "times", "message"),
    [
        ("", "a", 20 << 20, "line 1 has over 100,000 columns or 8 MiB"),
        (CSV, "a", 65 << 20, "a line is over 64 MiB"),
        ("id,score,label", ",a", 100_000, "line 1 has over 100,000 columns"),
        ('{"score":{', '"0":0.5,', 2 << 20, "over 8 MiB.*orient='records'"),
        ('[{"id":"', "a", 20 << 20, "at line 1, the record is over 8 MiB"),
        ('[{"id":', "[", 100_000, "nested too deeply"),
        (LINES, "\r\n", 2 << 20, "over 1,048,576 blank lines"),
    ],
    ids=["header", "line", "columns", "table", "array", "deep", "blank"],
)
def test_an_absurd_file_is_refused_with_the_cause(tmp_path, start, repeated, times, message):
    with pytest.raises(InputError, match=message):
        Read(tmp_path, gzip.compress((start + repeated * times).encode(), 1))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_damaged_utf_16_is_refused(tmp_path, encoding):
    text = "\ufeff" + CSV.replace("a,", "\ud83d,").replace("c,", "\ud83d,")
    with pytest.raises(InputError, match="UTF-16 text is damaged"):
        Read(tmp_path, text.encode(encoding, "surrogatepass"))


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_text(content)
    return folder


def events_of(path, intake=None, **config):
    files = read_files(Config(**config), intake or Intake(), path, None, now=NOW, on_progress=lambda _: None)
    return list(files)


def test_a_folder_is_read_with_its_partitions_and_without_its_markers(tmp_path):
    files = {
        "_SUCCESS": "{}",
        "_temporary/0/part-0.csv": CSV,
        "model=a/country=D%2FE/.part-0.crc": "crc",
        "model=a/country=D%2FE/part-0.parquet": {},
        "model=a/country=D%2FE/part-1.csv": "",
        "model=a/country=D%2FE/part-2.parquet": {"score": [0.9], "label": [1]},
        "model=a/country=D%2FE/part-10.csv": "label,score\n0,0.8\nbroken\n",
        "model=b/country=__HIVE_DEFAULT_PARTITION__/part-0.json": '{"score": 0.1, "label": 1}',
        "model=b/country=FR/part-0.csv": "model,score,label\nown,0.2,1\n",
    }
    intake = Intake()
    predictions = events_of(write(tmp_path, files), intake, segments=["country"])[::2]
    assert [(*e.score, e.series_keys[0][0], *e.series_keys[0][2]) for e in predictions] == [
        (0.9, "a", "D/E"),
        (0.8, "a", "D/E"),
        (0.2, "own", "FR"),
        (0.1, "b", ""),
    ]
    assert len({e.ids[0] for e in predictions}) == 4
    assert sum(intake.rejected.values()) == 1
    assert "part-10.csv, line 3: the row has 1 cells" in intake.explain()[0]


def test_a_later_part_wins_a_tie_and_a_glob_picks_parts(tmp_path):
    files = {"p[1].csv": "id,score\na,0.9\n", "p1.csv": "id,score\na,0.1\n"}
    files |= {
        "y/9.csv": "id,label\nx,0\nz,0\na,0\n",
        "y/10.csv": "id,label\na,1\n",
        "y/_old/11.csv": "id,label\na,0\n",
    }
    write(tmp_path, files)
    for labels, right in [("y", (1, 0)), ("y/*", (1, 0)), ("y/**/*.csv", (1, 0)), ("y/?.csv", (0, 1))]:
        report = monitor.evaluate(tmp_path / "p[1].csv", str(tmp_path / labels)).to_dict()
        assert cells(row_of(report, window="all"))[:2] == right


def test_a_key_may_be_missing_from_a_whole_json_part(tmp_path):
    write(tmp_path, {"0.json": '{"id": "x", "score": 1}', "1.json": LINES})
    assert [len(events.ids) for events in events_of(tmp_path)] == [1, 3, 3]


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({"t/_delta_log/0.json": "{}", "t/0.csv": CSV}, "t", "is a Delta table"),
        ({"t/metadata/v1.metadata.json": "{}", "t/data/0.csv": CSV}, "t/data/*.csv", "is an Iceberg table"),
        ({"t/_SUCCESS": ""}, "t", "no data files"),
        ({"t/0.csv": "\n"}, "t", "every file is empty"),
        ({"t/0.csv": CSV}, "t/*.json", "no file matches"),
        ({"t/0.csv": CSV, "t/1.parquet": "PAR1"}, "t", "1.parquet: not readable as Parquet"),
        ({"t/0.json": '{"score": 1}'}, "t", "no column `label`"),
    ],
)
def test_an_unusable_folder_is_refused_with_the_cause(tmp_path, files, path, message):
    with pytest.raises(InputError, match=message):
        events_of(write(tmp_path, files) / path)


def test_the_page_never_overwrites_a_part(tmp_path):
    part = Path(write(tmp_path, {"0.csv": CSV}), "0.csv")
    assert main(["replay", str(tmp_path), "--html", str(part)]) == 2
    assert part.read_text() == CSV
