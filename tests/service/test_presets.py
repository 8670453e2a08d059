"""Each preset as it is shipped, on real Kafka."""

from uuid import uuid4

import pytest

from monitor.config.loading import parse_yaml
from monitor.units import DAY, wall_clock
from tests.decode.preset_records import COUNTS, PRESETS, SAMPLES
from tests.driver import cells, row_of
from tests.faults.rig import Hooked


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.yaml")))
def test_a_preset_gives_the_right_counts(preset, broker, tmp_path):
    records, model, version = SAMPLES[preset]
    config = parse_yaml((PRESETS / f"{preset}.yaml").read_text())
    config["kafka"] = {"bootstrap_servers": broker.address}
    time, suffix = wall_clock(), uuid4().hex[:8]
    if preset == "debezium":  # its outcomes count once the wait is over
        config["join"]["grace"] = "32d"
        time -= 31 * DAY
    for stream in ("predictions", "labels"):
        config[stream]["topic"] += suffix
    for topic in {config[stream]["topic"] for stream in ("predictions", "labels")}:
        broker.create_topic(topic, 2)
    for stream, body, headers in records(time):
        encoded = [(name, value.encode()) for name, value in (headers or {}).items()]
        broker.send(config[stream]["topic"], [body], headers=encoded)

    with Hooked(tmp_path, config) as monitor:
        monitor.wait_for("caught_up", [1])
        for outcome, count in zip(("tp", "fp", "fn", "tn"), COUNTS, strict=True):
            monitor.wait_for("window_outcomes", [count], window="all", outcome=outcome)
        assert cells(row_of(monitor.report(), window="all", model=model, version=version)) == COUNTS
        assert sum(monitor.values("rejected_events_total")) == 0
        if preset == "debezium":
            for reason in ("filtered", "tombstone"):
                monitor.wait_for("skipped_records_total", [5], stream="labels", reason=reason)
