"""Runs the engine over recorded events, from files or from Kafka's topics."""

from monitor.replay.backtest import Replay
from monitor.replay.job import replay, replay_source
from monitor.replay.sources import EventSource, FileSource, RecordedDecoder, TopicSource, read_topics

__all__ = [
    "EventSource",
    "FileSource",
    "RecordedDecoder",
    "Replay",
    "TopicSource",
    "read_topics",
    "replay",
    "replay_source",
]
