"""Feeds records to a transcoder."""

import json

from monitor.config import Config
from monitor.decode import Intake
from monitor.events import Partition, Records
from monitor.sources.registry import transcoder_for


def records(values, keys=None, topic="predictions", headers=None):
    return Records(
        Partition(topic, 3), range(10, 10 + len(values)), range(len(values)), values, keys, headers
    )


class Reading:
    def __init__(self, url, config=None, **section):
        self.intake = Intake()
        config = Config.model_validate({"schema_registry": {"url": url, **section}, **(config or {})})
        self.transcoder = transcoder_for(config, config.schema_registry, self.intake)

    def __call__(self, *values):
        return [json.loads(value) for value in self.transcoder.transcode(records(values)).values]

    @property
    def rejected(self):
        return {reason.value: count for (_, reason), count in self.intake.rejected.items()}
