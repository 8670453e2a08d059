"""Two samples that meet at the time which the first one prints hold each prediction once."""

import csv
import io
import re

import pytest

from monitor.cli import main
from monitor.units import DAY, HOUR, SECOND, format_time, round_down, wall_clock

START = round_down(wall_clock(), SECOND) - 3 * HOUR + 123
TIMES = [START + hours * HOUR + step for hours in (0, 1, 2) for step in (-1, 0, 1)]


@pytest.fixture
def sample(tmp_path, capsys, caplog, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("NOTSET", "monitor.decode")  # `send` raises it, and this puts it back

    def command(*words):
        """The numbers of all the predictions that it may choose, and the next sample's start."""
        caplog.clear(), capsys.readouterr()
        assert main(["sample", "--budget", "100", *words]) == 0
        rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
        start = re.search(r"next sample with --from (\S+)", caplog.text)
        return sorted(int(row["id"][1:]) for row in rows), start and start[1]

    return command


def write(name, times):
    with open(name, "w") as file:
        file.write("id,timestamp,score\n")
        file.writelines(f"p{number},{format_time(time)},0.7\n" for number, time in enumerate(times))


@pytest.mark.parametrize(
    ("flags", "taken"),
    [
        (["--to", "-1h"], 5),
        (["--to", format_time(TIMES[4])], 4),
        (["--as-of", format_time(TIMES[4])], 5),
        (["--as-of", format_time(TIMES[4]), "--to", format_time(TIMES[8])], 5),
    ],
)
def test_samples_of_one_file_meet(sample, flags, taken):
    write("p.csv", TIMES)
    first, start = sample("p.csv", *flags)
    assert len(first) == taken
    assert first + sample("p.csv", "--from", start)[0] == list(range(9))


def test_later_labels_do_not_move_the_end_past_predictions_yet_to_come(sample, tmp_path):
    write("p.csv", TIMES[:4])
    (tmp_path / "l.csv").write_text(f"id,timestamp,label\np0,{format_time(TIMES[8])},1\n")
    first, start = sample("p.csv", "l.csv")
    write("p.csv", TIMES)
    assert first + sample("p.csv", "l.csv", "--from", start)[0] == list(range(1, 9))


def test_a_stray_time_does_not_move_the_end(sample):
    write("p.csv", [*range(START - 60 * DAY, START - 60 * DAY + 50), START])
    assert sample("p.csv")[1] == format_time(START - 60 * DAY + 50)


def test_without_times_there_is_no_end(sample, tmp_path):
    (tmp_path / "p.csv").write_text("id,score\np0,0.7\n")
    assert sample("p.csv") == ([0], None)


def test_samples_of_a_growing_topic_meet(sample, broker, topics, tmp_path):
    (tmp_path / "m.yaml").write_text(
        f"kafka: {{bootstrap_servers: '{broker.address}'}}\njoin: {{wait: 3d}}\n"
        f"predictions: {{topic: {topics[0]}}}\nlabels: {{topic: {topics[1]}}}\n"
    )
    chosen, start = [], "-24h"
    for sent, flags in ((7, ["--to", "-90m"]), (7, []), (9, [])):
        write("p.csv", TIMES[:sent])
        assert main(["send", "--config", "m.yaml", "--predictions", "p.csv"]) == 0
        numbers, start = sample("--config", "m.yaml", "--kafka", "--from", start, *flags)
        chosen += numbers
    assert chosen == list(range(9))
