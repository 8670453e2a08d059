"""The printed job runs on real Flink. `make test-flink` goes on to faults, savepoints and odd records."""

import random

from monitor.config import Config
from monitor.flink import flink_job
from tests.flink.comparison import configs, equal_outcomes, send
from tests.harness.flink import LocalJob
from tests.harness.monitor import Monitor


def test_the_job_gives_the_report_of_the_single_process(broker, topics, tmp_path):
    config, scaled = configs(broker, topics, weighted=True)
    send(broker, topics, random.Random(0), 500)
    with (
        LocalJob(tmp_path / "flink", flink_job(Config.model_validate(scaled))),
        Monitor(tmp_path / "single", config) as single,
        Monitor(tmp_path / "fleet", scaled) as fleet,
    ):
        assert equal_outcomes(single, fleet) > 300
        assert fleet.report()["estimates"]
