"""Feeds records to a decoder, and keeps what comes out."""

import json
from typing import Any

from monitor.config import Config
from monitor.decode import Decoder, Intake
from monitor.events import Partition, Records

NOW = 1_704_067_200_000  # 2024-01-01


class Feed:
    def __init__(self, **config: Any) -> None:
        self.intake = Intake()
        config = Config.model_validate(config)
        self.decoder = Decoder(config, self.intake, registry=config.schema_registry)

    def send(self, topic: str, *bodies: Any, **envelope: Any) -> list[Any]:
        values = [b if isinstance(b, bytes | None) else json.dumps(b).encode() for b in bodies]
        envelope.setdefault("timestamps", [NOW] * len(values))
        records = Records(Partition(topic, 3), range(10, 10 + len(values)), values=values, **envelope)
        return self.decoder.decode_records(records, now=NOW)

    def predictions(self, *bodies: Any, **options: Any) -> Any:
        return next(iter(self.send("predictions", *bodies, **options)), None)

    def labels(self, *bodies: Any, **options: Any) -> Any:
        return next(iter(self.send("labels", *bodies, **options)), None)

    @property
    def rejected(self) -> dict[str, int]:
        return {reason.value: count for (_, reason), count in self.intake.rejected.items()}
