"""The configs of docs/labels.md, each replayed on a seeded file and compared with scikit-learn."""

import json
import random
import re
from pathlib import Path

import pytest
from sklearn.metrics import precision_recall_fscore_support

from monitor.cli import main
from tests.driver import START, row_of

PAGE = (Path(__file__).parent.parent / "docs/labels.md").read_text()


@pytest.fixture
def replayed(tmp_path, capsys):
    def run(heading, *tables):
        section = PAGE.partition(f"\n## {heading}")[2]
        (tmp_path / "c.yaml").write_text(re.search("```yaml\n(.*?)```", section, re.DOTALL)[1])
        paths = [tmp_path / f"{number}.jsonl" for number in range(len(tables))]
        for number, (path, rows) in enumerate(zip(paths, tables, strict=True)):
            path.write_text("".join(json.dumps(row | {"timestamp": START + number}) + "\n" for row in rows))
        assert main(["replay", "--json", "--config", str(tmp_path / "c.yaml"), *map(str, paths)]) == 0
        report = json.loads(capsys.readouterr().out)
        assert report["events"]["rejected"] == {}
        return report

    return run


def agrees(report, name, truths, predicted, positive=1, weights=None):
    row = row_of(report, window="all", **{"class": name})
    *expected, _ = precision_recall_fscore_support(
        truths, predicted, labels=[positive], sample_weight=weights
    )
    return [row["precision"], row["recall"], row["f1"]] == pytest.approx(
        [one[0] for one in expected], rel=1e-9
    )


def scored(rng, count):
    """Scores, and truths that are as likely as their scores say."""
    scores = [round(rng.random() ** 2, 3) for _ in range(count)]
    return scores, [int(rng.random() < score) for score in scores]


def rows(**columns):
    return [
        {"id": f"e{n}"} | dict(zip(columns, row, strict=True))
        for n, row in enumerate(zip(*columns.values(), strict=True))
    ]


def test_moderation(replayed):
    rng = random.Random(1)
    scores, truths = scored(rng, 5000)
    weights = [5 if score >= 0.5 else 100 for score in scores]
    seen = [n for n, weight in enumerate(weights) if rng.random() < 1 / weight]
    reviews = rows(label=truths, sampling_weight=weights)
    report = replayed("Moderation", rows(score=scores), [reviews[n] for n in seen])
    flagged = [int(scores[n] >= 0.5) for n in seen]
    assert agrees(report, "1", [truths[n] for n in seen], flagged, weights=[weights[n] for n in seen])


def test_tickets(replayed):
    rng, queues = random.Random(2), ["billing", "delivery", "legal"]
    truths = rng.choices(queues, k=300)
    routed = [truth if rng.random() < 0.6 else rng.choice(queues) for truth in truths]
    report = replayed("Tickets", rows(prediction=routed), rows(label=truths))
    assert all(agrees(report, name, truths, routed, name) for name in queues[:2])


def test_fraud_with_two_sources(replayed):
    rng = random.Random(3)
    scores, truths = scored(rng, 400)
    amounts = [round(rng.lognormvariate(4, 1.5), 2) for _ in scores]
    charged = {n: 1 for n, truth in enumerate(truths) if truth and rng.random() < 0.7}
    reviewed = {n: truth ^ (rng.random() < 0.1) for n, truth in enumerate(truths) if rng.random() < 0.5}
    report = replayed(
        "Fraud: chargebacks",
        rows(score=scores, amount=amounts),
        [{"payment_id": f"e{n}"} for n in charged],
        [{"payment": f"e{n}", "is_fraud": bool(verdict)} for n, verdict in reviewed.items()],
    )
    last = charged | reviewed
    flagged = [int(scores[n] >= 0.5) for n in last]
    assert agrees(report, "1", list(last.values()), flagged, weights=[amounts[n] for n in last])


def test_posts_with_several_labels(replayed):
    rng, thresholds = random.Random(4), {"spam": 0.5, "hate": 0.3, "scam": 0.5}
    drawn = {name: scored(rng, 300) for name in thresholds}
    scores = [{name: drawn[name][0][n] for name in drawn} for n in range(300)]
    labels = [[name for name in drawn if drawn[name][1][n]] for n in range(300)]
    report = replayed("Posts", rows(score=scores), rows(label=labels))
    for name, (own, truths) in drawn.items():
        assert agrees(report, name, truths, [int(score >= thresholds[name]) for score in own])


def test_an_edited_threshold(replayed):
    scores, truths = scored(random.Random(5), 300)
    report = replayed("Editing the threshold", rows(score=scores), rows(label=truths))
    assert agrees(report, "1", truths, [int(score >= 0.35) for score in scores])
