"""A period of `monitor replay` holds the predictions that were made in it, however late their labels are."""

import json

import pytest

from monitor.cli import main
from monitor.units import DAY, HOUR, MINUTE
from tests.driver import START, cells, row_of
from tests.late_labels import TASKS, LateLabels

KINDS = [
    (task, unlabelled)
    for task in TASKS
    for unlabelled in ("ignore", "negative", "served")
    if (task, unlabelled) != ("multiclass", "negative")
]


@pytest.fixture
def replay(tmp_path, capsys):
    def report(config, predictions, labels, *flags):
        files = []
        for name, records in (("c.yaml", [config]), ("p.jsonl", predictions), ("l.jsonl", labels)):
            files.append(tmp_path / name)
            files[-1].write_text("".join(json.dumps(record) + "\n" for record in records))
        assert main(["replay", "--json", "--config", *map(str, (*files, *flags))]) == 0
        return json.loads(capsys.readouterr().out)

    return report


def codes(report):
    return [each["code"] for each in report["warnings"]]


@pytest.mark.parametrize(("task", "unlabelled"), KINDS)
def test_a_mature_period_equals_scikit_learn(replay, task, unlabelled):
    data, start, stop = LateLabels(task, unlabelled, START), START + 77 * MINUTE, START + 250 * MINUTE
    flags = ("--from", start, "--to", stop, "--as-of", START + 12 * HOUR)
    data.check(replay(data.config, data.predictions, data.corrections + data.labels, *flags), start, stop)


def fall_at_noon():
    """Nine flags a minute for a day. All are right, but for 4 in 9 from 12:00 to 14:00."""
    predictions, labels = [], []
    for n in range(9 * 24 * 60):
        time = START + n // 9 * MINUTE
        wrong = 12 * HOUR <= time - START < 14 * HOUR and n % 9 < 4
        predictions.append({"id": n, "timestamp": time, "prediction": 1})
        labels.append({"id": n, "timestamp": time + (120 + n * 37 % 121) * MINUTE, "label": int(not wrong)})
    return predictions, labels


NOON = ("--from", "2026-01-01T12:00Z", "--to", "2026-01-01T14:00Z")


@pytest.mark.parametrize("join", [{}, {"wait": "5h", "settle": "after_wait"}, {"deltas_topic": "deltas"}])
def test_a_fall_lies_where_its_predictions_were_made(replay, join):
    report = replay({"join": join}, *fall_at_noon(), *NOON)
    assert cells(row_of(report, window="period")) == (600, 480, 0, 0)
    assert not {"immature_period", "dated_by_label"} & set(codes(report))


def test_a_period_is_immature_until_its_labels_have_come(replay):
    predictions, labels = fall_at_noon()
    report = replay({}, predictions, labels, *NOON, "--as-of", START + 16 * HOUR)
    come = sum(each["timestamp"] <= START + 16 * HOUR for each in labels[9 * 12 * 60 : 9 * 14 * 60])
    assert sum(cells(row_of(report, window="period"))) == come
    [message] = [each["message"] for each in report["warnings"] if each["code"] == "immature_period"]
    assert float(message.split("%")[0].split()[-1]) == pytest.approx(100 * come / 1080, abs=5)


def test_last_week_of_fraud_is_last_weeks_payments(replay):
    """Each day has 24 frauds, half charged back in 2 days and half in 30. Recall falls in the last week."""
    config = {"labels": {"value": 1}, "join": {"wait": "60d", "grace": "2d", "unlabelled": "negative"}}
    payments, chargebacks, end = [], [], START + 100 * DAY
    for day in range(100):
        for n in range(60):
            time, flagged = START + day * DAY + HOUR, n % 12 < (9 if day < 93 else 5) if n < 24 else n < 30
            payments.append({"id": f"{day}-{n}", "timestamp": time, "prediction": int(flagged)})
            if n < 24:
                chargebacks.append({"id": f"{day}-{n}", "timestamp": time + (2 if n < 12 else 30) * DAY})

    report = replay(config, payments, chargebacks, "--from", "-7d", "--as-of", end)
    assert cells(row_of(report, window="period")) == (25, 0, 35, 0)  # silence says nothing yet
    assert row_of(report, window="all")["recall"] == 0.75
    assert "immature_period" in codes(report)

    report = replay(config, payments, chargebacks, "--from", "-50d", "--to", "-43d", "--as-of", end)
    assert cells(row_of(report, window="period")) == (126, 0, 42, 0)  # all its labels, but not its silence
    assert "immature_period" in codes(report)

    report = replay(
        config, payments, chargebacks, "--from", end - 7 * DAY, "--to", end, "--as-of", end + 60 * DAY
    )
    assert cells(row_of(report, window="period")) == (70, 42, 98, 210)
    assert "immature_period" not in codes(report)
