"""Sending predictions, sampling them and sending their reviews, on the real broker."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from monitor.cli import main
from monitor.units import HOUR, SECOND, wall_clock
from tests.driver import row_of
from tests.harness import wait_until


@pytest.fixture
def run(monitor, tmp_path, capsys, caplog):
    caplog.set_level("NOTSET", "monitor.decode")  # `send` raises it, and this puts it back

    def command(line):
        monitor.command()  # writes the config
        files = {"monitor.yaml": monitor.config_file} | {file.name: file for file in tmp_path.glob("*.csv")}
        assert main([str(files.get(word, word)) for word in line.split()[1:]]) == 0
        return capsys.readouterr().out

    return command


def test_a_reviewed_sample_counts_alike_in_the_service_and_both_replays(monitor, topics, run, tmp_path):
    monitor.config |= {"join": {"wait": "3d"}}
    rng, numbers = np.random.default_rng(4), np.arange(4000)
    truth = pd.Series(rng.random(4000) < 0.25, [f"=case{number}" for number in numbers])
    score = 1 / (1 + np.exp(-rng.normal(np.where(truth, 1.5, -2.5), 1.5)))
    times = wall_clock() - 23 * HOUR + numbers * 20 * SECOND
    pd.DataFrame({"id": truth.index, "timestamp": times, "score": score}).to_csv(tmp_path / "predictions.csv")

    def review(text):
        rows = pd.read_csv(io.StringIO(text))
        rows["label"] = rows.id[:290].str.removeprefix("'").map(truth)
        rows.to_csv(tmp_path / "reviews.csv", index=False)

    def counted(report):
        row = row_of(report, window="all")
        assert row["bounds"]["recall"][0] < (score[truth] >= 0.5).mean() < row["bounds"]["recall"][1]
        assert sum(row["weighted"].values()) == pytest.approx(4000, rel=0.1)
        assert not report["events"]["rejected"]
        return [row[cell] for cell in ("tp", "fp", "fn", "tn", "weighted")]

    with monitor:
        for sent, held in (("4,000", 0), (0, "4,000")):
            said = run("monitor send --config monitor.yaml --predictions predictions.csv")
            assert said == f"Sent {sent} predictions to {topics[0]}; {held} were there already.\n"
        review(run("monitor sample --config monitor.yaml --kafka --from -24h --budget 300 --seed 1"))
        send = "monitor send --config monitor.yaml reviews.csv"
        assert run(send).startswith("Sent 290 labels") and run(send).startswith("Sent 0 labels")
        replayed = counted(json.loads(run("monitor replay --config monitor.yaml --kafka --json")))
        wait_until(lambda: monitor.report()["events"]["labels"] == 290, 30, "the reviews")
        assert counted(monitor.report()) == replayed
    review(run("monitor sample predictions.csv --budget 300 --seed 1"))
    assert counted(json.loads(run("monitor replay predictions.csv reviews.csv --json"))) == replayed


def test_predictions_without_times_are_sent_once_until_they_change(run, tmp_path):
    for text, sent in (("a,0.9\nb,0.2", 2), ("a,0.9\nb,0.2", 0), ("a,0.8\nb,0.2\nc,0.2", 2)):
        (tmp_path / "batch.csv").write_text(f"id,p\n{text}\n")
        said = run("monitor send --config monitor.yaml --predictions batch.csv --score p")
        assert said.startswith(f"Sent {sent} predictions")
