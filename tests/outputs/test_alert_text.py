"""What the monitor exports for an alert's notice."""

import pytest
from msgspec.structs import replace

from monitor.engine.alerts.records import Alert, During, SegmentFinding
from monitor.engine.metrics.confusion import Counts
from monitor.outputs.prometheus.alert_text import describe
from monitor.units import MINUTE
from tests.driver import START, confusion, pairs, samples, values_of
from tests.oracle import P

LOW = Alert(
    rule="precision_drop",
    metric="precision",
    model="spam",
    version="v2",
    class_name="1",
    segment={},
    figure=0.8,
    floor=0.9,
    baseline=0.92,
    counts=Counts(8, 2, 0, 0),
    causes=("new_version", "flags_more"),
    onset=START,
    fired_at=START,
    began_at=START - 2 * MINUTE + 250,
    during=During(0.7, Counts(2100000, 900000, 0, 7), 0, 0),
)
ROSE = replace(
    LOW,
    metric="flag_rate",
    figure=0.02,
    floor=0.002,
    baseline=0.004,
    ceiling=0.008,
    during=During(0.066, Counts(0, 0, 0, 0), 1000, 66),
    causes=("flags_more",),
)
BEGAN = "began at about 2025-12-31 23:58:00.25 +0000 UTC."
COUNTS = "Counts: TP 2100000, FP 900000, FN 0, TN 7."


def in_german(before):
    return (SegmentFinding({"language": "de"}, 0.9, before, 0.55),)


@pytest.mark.parametrize(
    ("alert", "text"),
    [
        (
            replace(LOW, segments=in_german(0.91)),
            f"precision is 0.700 against an alert limit of 0.900 (usual level 0.920) since the fall {BEGAN} "
            f"{COUNTS} Likely cause: the model flags more than before; a new version began. "
            "Leading segment: language=de, 0.550 during the incident and 0.910 before, with 90% of the fall.",
        ),
        (
            replace(LOW, baseline=None, causes=("unknown",), segments=in_german(None)),
            f"precision is 0.700 against an alert limit of 0.900 since the fall {BEGAN} {COUNTS} "
            "Likely cause: nothing else is known to have moved. "
            "Leading segment: language=de, 0.550 during the incident, with 90% of the fall.",
        ),
        (
            replace(ROSE, segments=in_german(0.004)),
            "the flag rate rose to 6.6%, where 0.4% is usual (alert limits 0.2% to 0.8%). "
            f"It flagged 66 of 1000 predictions since the change {BEGAN} "
            "Leading segment: language=de, 55% during the incident and 0.4% before, with 90% of the change.",
        ),
        (
            replace(ROSE, figure=0.0, during=None, predictions=1000, causes=("new_version", "flags_less")),
            "the flag rate fell to 0%, where 0.4% is usual (alert limits 0.2% to 0.8%). "
            "It flagged 0 of 1000 predictions since 2026-01-01 00:00:00 +0000 UTC. "
            "The change began with this version.",
        ),
    ],
)
def test_an_alert_is_described(alert, text):
    assert describe(alert) == text


def test_the_description_changes_only_with_a_diagnosis(drive):
    driver, texts = drive(alerts=[{"metric": "precision", "below": 0.9}]), []
    for minute in range(12):
        now = START + minute * MINUTE
        text = driver.feed(pairs(confusion(tp=20, fp=30 + minute), now), now).metrics()
        texts += [labels for name, labels in samples(text) if name == "classifier_alert_description_info"]
    assert len(texts) > 10 and 1 < len(set(texts)) <= 5  # on firing, and 1, 2, 4 and 8 minutes later


@pytest.mark.parametrize(("version", "flags", "missing"), [("1", 0, True), ("2", 0, True), ("1", 1, False)])
def test_a_flag_rate_alert_counts_the_flags_that_are_missing(drive, version, flags, missing):
    driver = drive(windows=["5m", "1h"])

    def serve(minutes, version, flags):
        for minute in minutes:
            now = START + minute * MINUTE
            driver.feed([P(f"{minute}-{n}", now, int(n < flags), version=version) for n in range(200)], now)
        return driver.metrics()

    assert values_of(serve(range(20), "1", 40), "alert_missing_flags") == []
    text = serve(range(20, 28), version, flags)
    assert values_of(text, "alert_firing", metric="flag_rate", version=version) == [1]
    # The new version has no flag in the hour either, which is the longer window.
    window = "1h" if version == "2" else "5m"
    made = sum(values_of(text, "window_predictions", version=version, window=window))
    expected = [pytest.approx(0.2 * made, rel=0.02)] if missing else []
    assert values_of(text, "alert_missing_flags") == expected
