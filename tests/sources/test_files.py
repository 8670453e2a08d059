import gzip
import io
import random
import sys
from datetime import date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.config import Config
from monitor.decode import Intake
from monitor.errors import InputError
from monitor.events import Predictions
from monitor.sources.files import read_files
from monitor.sources.files.reading import DEFAULT_SIZES, ReadSizes
from monitor.units import NEVER

NOW = 1_704_067_200_000
CSV = "id,timestamp,score,label\n012,2023-12-31,0.8,1\n12,2024-01-01,0.25,0\n"
JSON_LINES = (
    '{"id": "012", "timestamp": "2023-12-31", "score": 0.8, "label": true}\n'
    '{"id": 12, "timestamp": 1704067200, "score": 0.25, "label": 0}\n'
)
SMALL = ReadSizes(batch_rows=3, block_bytes=23)
CLEAN = [("012", NOW - 86_400_000, 1), ("12", NOW, 0)]


class Read:
    """Reads files with the given contents, into rows of id, time and class."""

    def __init__(self, folder: Path, *contents: Any, sizes: ReadSizes = DEFAULT_SIZES, **config: Any) -> None:
        paths: list[Any] = [folder / "first", folder / "second" if len(contents) > 1 else None]
        for path, content in zip(paths, contents, strict=False):
            if isinstance(content, dict):
                pq.write_table(pa.table(content), path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        intake = Intake()
        self.progress: list[float] = []
        files = read_files(
            Config.model_validate(config),
            intake,
            *paths,
            now=NOW,
            on_progress=self.progress.append,
            sizes=sizes,
        )
        self.events: list[Any] = list(files)
        self.timed = files.timed
        self.predictions: list[Any] = []
        self.labels: list[Any] = []
        for events in self.events:
            rows = self.predictions if isinstance(events, Predictions) else self.labels
            rows += zip(events.ids, events.time.tolist(), events.value.tolist(), strict=True)
        self.rejected = {reason.value: count for (_, reason), count in intake.rejected.items()}
        self.explained = "\n".join(intake.explain())


FORMS = {
    "csv": CSV,
    "json-lines": JSON_LINES,
    "json-lines-bom-blank-lines": "\ufeff\n" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "gzip": gzip.compress(CSV.encode()),
    "bom-crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "bare-cr": CSV.replace("\n", "\r"),
    "tabs": CSV.replace(",", "\t"),
    "decimal-commas": CSV.replace(",", ";").replace(".", ","),
    "padded-capitals": CSV.upper().replace(",", " , "),
    "title-and-empty-rows": "Model report,,,\n\n" + CSV.replace("\n", "\n,,,\n"),
    "day-first": CSV.replace("2023-12-31", "31/12/2023").replace("2024-01-01", "1 Jan 2024"),
    "parquet": {
        "id": ["012", "12"],
        "timestamp": pa.array(
            [datetime(2023, 12, 31), datetime(2024, 1, 1)], pa.timestamp("ns", "Asia/Tokyo")
        ),
        "score": [0.8, 0.25],
        "label": [True, False],
    },
    "parquet-other-types": {
        "ID": pa.array(["012", "12"]).dictionary_encode(),
        "timestamp": [date(2023, 12, 31), date(2024, 1, 1)],
        "score": np.array([0.8, 0.25], np.float16),
        "label": [1.0, 0.0],
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(tmp_path: Path, form: str) -> None:
    read = Read(tmp_path, FORMS[form])
    assert read.predictions == read.labels == CLEAN
    assert (read.timed, read.rejected, read.progress[-1]) == (True, {}, 1)


@pytest.mark.parametrize("form", ["gzip", "json-lines", "parquet"])
def test_standard_input_is_read(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, form: str) -> None:
    class Pipe(io.BytesIO):
        def seekable(self) -> bool:
            return False

    Read(tmp_path, FORMS[form])
    pipe: Any = Pipe((tmp_path / "first").read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(pipe)))
    events = read_files(Config(), Intake(), Path("-"), None, now=NOW, on_progress=lambda _: None)
    assert [list(chunk.ids) for chunk in events] == [["012", "12"]] * 2


def test_classes_match_across_spellings_in_two_files(tmp_path: Path) -> None:
    read = Read(tmp_path, "id,prediction\na,1\nb,true\nc,0\n", "id,label\na,1\nb,1.0\nc,False\n")
    assert read.predictions == read.labels == [("a", 0, 1), ("b", 0, 1), ("c", 0, 0)]
    assert not read.timed


def test_class_names_are_never_retyped(tmp_path: Path) -> None:
    read = Read(tmp_path, "prediction,label\nnull,NA\n012,12\n", classes=["null", "NA", "012", "12"])
    assert [row[2] for row in read.predictions + read.labels] == [0, 2, 1, 3]


def test_one_file_needs_no_id_and_keeps_unlabelled_predictions(tmp_path: Path) -> None:
    read = Read(tmp_path, "score,label\n0.9,\n0.9,1\n")
    assert len(set(read.predictions)) == 2
    assert read.labels == read.predictions[1:]
    assert read.rejected == {}


def test_a_label_takes_the_predictions_id_and_time_unless_it_has_its_own_time(tmp_path: Path) -> None:
    content = "key,at,seen,score,label\na,10,20,1,1\n"
    predictions = {"fields": {"id": "key", "time": "at"}}
    assert Read(tmp_path, content, predictions=predictions).labels == [("a", 10_000, 1)]
    own = Read(tmp_path, content, predictions=predictions, labels={"fields": {"time": "seen"}})
    assert own.labels == [("a", 20_000, 1)]


@pytest.mark.parametrize(
    ("contents", "config", "message"),
    [
        (
            [CSV, "id,when,label\n"],
            {"labels": {"fields": {"time": "at"}}},
            r"(?s)second: no column `at`.*--label-time.*'when'",
        ),
        (["id,score\n", CSV], {}, r"first: no column `timestamp`.*--time"),
        ([CSV, "timestamp,label\n"], {}, r"second: no column `id`.*--label-id"),
        ([JSON_LINES], {"predictions": {"fields": {"model": "who"}}}, r"(?s)`who`.*--model.*'score'"),
        ([CSV], {"segments": ["country"]}, r"`country`.*--segment"),
        (["p,y\n0.5,1\n"], {}, r"(?s)--score.*--label.*'p', 'y'"),
        (["score,label,label\n"], {}, "2 columns are named `label`"),
        ([""], {}, "empty"),
        ([CSV.encode("utf-16-le")], {}, "UTF-16 with a byte-order mark"),
        (['[{"id": 1},\n{"id" 2}]'], {}, "not valid JSON: Expecting ':' delimiter at line 2"),
        (['{"id": 1'], {}, "line 1: not valid JSON"),
        ([gzip.compress(CSV.encode())[:-12]], {}, "compressed data is damaged"),
        ([b"PAR1 and no more"], {}, "not readable as Parquet"),
    ],
)
def test_an_unusable_file_is_named_with_the_cause(
    tmp_path: Path, contents: list[Any], config: dict[str, Any], message: str
) -> None:
    with pytest.raises(InputError, match=message):
        Read(tmp_path, *contents, **config)


def test_a_missing_file_is_an_input_error(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="gone: No such file"):
        read_files(Config(), Intake(), tmp_path / "gone", None, now=NOW, on_progress=lambda _: None)


def test_times_that_start_partway_are_an_error(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="`timestamp` first appears"):
        Read(tmp_path, '{"score": 1, "label": 1}\n' * 9 + JSON_LINES, sizes=SMALL)


def test_a_cut_last_line_costs_only_itself(tmp_path: Path) -> None:
    read = Read(tmp_path, JSON_LINES + '\n{"id": "c", "sco')
    assert read.labels == CLEAN
    assert "first, line 4: not valid JSON" in read.explained


@pytest.mark.parametrize(
    "bad", [b'x,1,1,"open', b"x,0,8,1,", b"x,1", b"\xff,1,1,", b"x,1,1," + b"y" * (9 << 20)], ids=len
)
def test_a_broken_csv_row_costs_only_itself(tmp_path: Path, bad: bytes) -> None:
    read = Read(tmp_path, b'id,score,label,note\na,1,1,\xff\n%s\nb,1,1,\nc,1,1,"two\nlines"\n' % bad)
    assert [row[0] for row in read.labels] == ["a", "b", "c"]
    assert sum(read.rejected.values()) == 1
    assert "line 3" in read.explained


def test_two_stray_quotes_swallow_no_rows(tmp_path: Path) -> None:
    read = Read(tmp_path, 'id,score,label,note\na,1,1,"open\nb,1,1,x\nc,1,1,5"\n')
    assert [row[0] for row in read.labels] == ["b", "c"]
    assert read.rejected == {"malformed": 1}


@pytest.mark.parametrize("seed", range(20))
def test_fuzzed_csv_keeps_every_good_row_and_its_line_across_batches(tmp_path: Path, seed: int) -> None:
    rng = random.Random(seed)
    content, expected = b"id,score,label,note\r\n", {}
    for number in range(60):
        expected[f"good{number}"] = content.count(b"\n") + 1
        content += b"good%d,1,1,%s\r\n" % (number, rng.choice([b"", b'"a,b"', b'"a\nb\nc"']))
        content += bytes(rng.choices(b'x1,,"\0\xff ', k=rng.randrange(8))) + b"x\n"
    read = Read(tmp_path, content, sizes=SMALL)
    found = {i: line for events in read.events for i, line in zip(events.ids, events.place, strict=True)}
    assert {id_: found.get(id_) for id_ in expected} == expected
    assert len(read.events) > 10
    assert read.progress == sorted(read.progress)


def test_float32_scores_are_their_shortest_decimals(tmp_path: Path) -> None:
    scores = np.concatenate([[0.29], np.random.default_rng(0).random(5000) ** 4]).astype(np.float32)
    read = Read(tmp_path, {"score": scores, "label": np.ones(len(scores))}, threshold=0.29)
    assert read.predictions[0][2] == 1
    assert read.events[0].score.tolist() == [float(str(score)) for score in scores]


def test_parquet_nulls_differ_from_nan(tmp_path: Path) -> None:
    table = {
        "id": [1.0, 2.0, 3.0, 4.0],
        "timestamp": [NOW, NOW, NOW, None],
        "prediction": [1, 1, 1, 1],
        "score": [None, float("nan"), 0.5, 0.5],
        "label": [1, 1, None, 1],
        "model": pa.nulls(4),
    }
    read = Read(tmp_path, table)
    assert [[row[0] for row in rows] for rows in (read.predictions, read.labels)] == [
        ["1", "2", "3"],
        ["1", "2"],
    ]
    assert "first, row 4" in read.explained


def test_paths_reach_into_parquet_structs_and_lists(tmp_path: Path) -> None:
    out = pa.array([{"p": [0.71, 0.29]}, None], pa.struct({"p": pa.list_(pa.float32())}))
    read = Read(tmp_path, {"out": out, "label": [1, 1]}, predictions={"fields": {"score": "out.p.1"}})
    assert read.events[0].score.tolist()[0] == 0.29
    assert read.events[0].unanswered.tolist() == [False, True]


@pytest.mark.parametrize("column", ["timestamp", "at"])
def test_labels_without_times_are_left_for_the_join_to_date(tmp_path, caplog, column):
    both = {side: {"fields": {"time": column}} for side in ("predictions", "labels")}
    read = Read(tmp_path, CSV.replace("timestamp", column), "id,when,label\n012,x,1\n", **both)
    assert (read.timed, read.predictions, read.labels) == (True, CLEAN, [("012", NEVER, 1)])
    assert "--label-time" in caplog.text
