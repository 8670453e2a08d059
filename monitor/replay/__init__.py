"""Runs the engine over recorded events, from files or from Kafka's topics."""

from monitor.replay.backtest import Replay
from monitor.replay.job import parse_as_of, replay, replay_source
from monitor.replay.sources import EventSource, FileSource, RecordedDecoder, TopicSource, read_topics

__all__ = [
    "EventSource",
    "FileSource",
    "RecordedDecoder",
    "Replay",
    "TopicSource",
    "parse_as_of",
    "read_topics",
    "replay",
    "replay_source",
]
