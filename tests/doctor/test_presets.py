"""The shipped presets, on their producers' records."""

import pytest

from monitor.config.loading import parse_yaml
from monitor.units import wall_clock
from tests.decode.preset_records import PRESETS, SAMPLES


@pytest.mark.parametrize("preset", SAMPLES)
def test_a_preset_is_named_and_nothing_in_it_is_faulted(preset, fill, doctor):
    config = parse_yaml((PRESETS / f"{preset}.yaml").read_text())
    shared = config["predictions"]["topic"] == config["labels"]["topic"]
    config["predictions"]["topic"], config["labels"]["topic"] = (
        "predictions",
        "predictions" if shared else "labels",
    )
    now, records = wall_clock(), {"predictions": [], "labels": []}
    for stream, body, headers in SAMPLES[preset][0](now):
        encoded = [(name, value.encode()) for name, value in (headers or {}).items()]
        records[config[stream]["topic"]].append((now, body, {"headers": encoded}))
    fill(*records.values())
    visit = doctor(**config)
    assert visit.faults == []
    assert any(f"{preset}.yaml" in finding.advice for finding in visit.findings)
    assert "0 of " in visit.about("Labels come within")
    assert visit.proposal == visit.proposal.model_validate(config)
