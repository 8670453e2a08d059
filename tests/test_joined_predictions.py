"""The pass over a replay's counted predictions, with their ids."""

import pytest

from monitor.config import load_config
from monitor.engine.join import id_store
from monitor.replay import FileSource, replay_source

UUID = "3F2B8C1E-9A4D-4E6F-B1C2-7D8E9F0A1B2"


def joined(tmp_path, predictions, labels):
    paths = tmp_path / "predictions.csv", tmp_path / "labels.csv"
    for path, lines in zip(paths, (["id,score", *predictions], ["id,label", *labels]), strict=True):
        path.write_text("\n".join(lines))
    rows = []

    def inspect(join, _):
        for batch in join.predictions():
            rows.extend(zip(batch.ids.to_pylist(), batch.score.tolist(), batch.truth.tolist(), strict=True))

    replay_source(load_config(None), FileSource(*paths), inspect=inspect, keep_ids=True)
    return sorted(rows)


def test_each_prediction_has_its_id_across_batches_and_spills(tmp_path, monkeypatch):
    monkeypatch.setattr(id_store, "_SPILL_BYTES", 100_000)
    expected = [(f"é{n}", n / 50_000, n % 2 if n % 3 else -1) for n in range(50_000)]
    predictions = [f"{id},{score}" for id, score, _ in expected + expected[:10]]
    labels = [f"{id},{truth}" for id, _, truth in expected if truth >= 0]
    assert joined(tmp_path, predictions, [*labels, "alone,1"]) == sorted(expected)


@pytest.mark.parametrize(
    ("predicted", "labelled", "shown"),
    [
        (f"{UUID}C", f"{UUID}C", f"{UUID}C"),
        (f"{UUID}C", f"{UUID}D", f"{UUID}C"),
        (f"{UUID}C", f"{UUID}C".lower(), f"{UUID}C".lower()),
        ("101.0", "101", "101"),
        ("101", "101.0", "101"),
        ("-x7", "'-x7", "-x7"),
        ("'@a", "'@a", "@a"),
        ("'a", "'a", "'a"),
        ('="007"', '="007"', "007"),
    ],
)
def test_an_id_is_as_written_unless_its_spellings_differ(tmp_path, predicted, labelled, shown):
    rows = joined(tmp_path, [f"{predicted},0.9", "z,0.1"], [f"{labelled},1", "z,0"])
    assert [(id, truth) for id, _, truth in rows] == [(shown, 1 if labelled[-1] != "D" else -1), ("z", 0)]
