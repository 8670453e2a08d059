"""Where a replay's events come from: files, or Kafka's topics."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from monitor.config import Config
from monitor.decode import Decoder, Intake
from monitor.decode.budget import pieces_to_decode
from monitor.engine.join.offline import Layout
from monitor.errors import InputError
from monitor.events import Events, Reason, Records, Stream
from monitor.sources import Subscription
from monitor.sources.files import read_files
from monitor.sources.files.file_events import check_inputs, label_files
from monitor.sources.files.opening import Input, can_reread, display_name, rereadable
from monitor.sources.files.survey import Survey, sources_in, survey
from monitor.sources.kafka.reader import KafkaReader, faults_explained
from monitor.sources.registry import transcoder_for
from monitor.units import MINUTE, NEVER, round_down, wall_clock

log = logging.getLogger(__name__)


class EventSource(Protocol):
    """Where a replay's events come from. `timed` and `deleted_before` are known once all have been read."""

    names: tuple[str, ...]
    """What the report calls the source."""
    complete_until: int | None = None
    """A time up to which nothing is missing, even if the last event is earlier."""
    layout: Layout = Layout.RECORDS
    timed: bool = True
    """If false, every event's time is 0."""
    deleted_before: int | None = None
    """Set if wanted records from before this time may have been deleted."""

    def opened(self, config: Config) -> AbstractContextManager[Config]:
        """The config to read with: this one, with whatever it leaves to the source."""
        return nullcontext(config)

    def origin(self, stream: Stream) -> str:
        """What an error calls the place that this stream is read from."""

    def events(
        self, config: Config, intake: Intake, on_progress: Callable[[float], None]
    ) -> Generator[Events, None, None]:
        """The accepted events, in any order. The rest are counted in `intake`. May raise `MonitorError`.

        Whoever stops early must close it.
        """


class StartAgain(Exception):
    """The events need another config: a file that began as binary is not, or labels have weights."""

    def __init__(self, config: Config) -> None:
        self.config = config


class FileSource(EventSource):
    """`labels` is one file, or one for each of the config's sources. With none, each row holds both sides."""

    def __init__(
        self, predictions: Input, labels: Input | Sequence[Input] | None = None, *, needs_labels: bool = True
    ) -> None:
        self._predictions, self._labels = predictions, label_files(labels)
        self._may_lack_labels = not (needs_labels or self._labels)
        self.layout = Layout.APART if self._labels else Layout.ROWS
        self.names = tuple(map(_name_of, (predictions, *self._labels)))
        self._survey: Survey | None = None

    @property
    def rereadable(self) -> bool:
        return all(map(can_reread, (self._predictions, *self._labels)))

    @contextmanager
    def opened(self, config: Config) -> Iterator[Config]:
        inputs = [self._predictions, *self._labels]
        check_inputs(config, self._predictions, self._labels)
        with ExitStack() as stack:
            copies = {one: stack.enter_context(rereadable(one)) for one in dict.fromkeys(inputs)}
            self._predictions, *self._labels = (copies[one] for one in inputs)
            self._surveyed = partial(survey, config, self._predictions, self._labels)
            self._survey = self._surveyed()
            yield self._survey.config

    def origin(self, stream: Stream) -> str:
        apart = stream is Stream.LABELS and self._labels
        return ", ".join(map(display_name, self._labels if apart else [self._predictions]))

    def events(
        self, config: Config, intake: Intake, on_progress: Callable[[float], None]
    ) -> Generator[Events, None, None]:
        found = self._survey or Survey(config)
        accepted: Counter[Stream] = Counter()
        with ExitStack() as stack:
            read = read_files(
                config,
                intake,
                self._predictions,
                self._labels,
                now=wall_clock(),
                on_progress=on_progress,
                class_columns=found.class_columns,
                reviews=found.reviews,
                in_rows=sources_in(config, self._predictions) if self._may_lack_labels else None,
                stack=stack,
            )
            for events in read:
                accepted[events.stream] += len(events.time)
                yield events
        self.timed = read.timed
        if found.provisional and intake.rejected[Stream.LABELS, Reason.BAD_LABEL] > intake.empty_labels:
            self._survey = self._surveyed(whole=True)
            if self._survey.config.classes:
                log.warning(
                    "later rows hold more classes, so the replay starts again and rejects none of them"
                )
                raise StartAgain(self._survey.config)
        if found.note:
            intake.warnings["classes_from_file"] = found.note
        for stream in (Stream.PREDICTIONS, Stream.LABELS):
            self._require_most_rows(stream, accepted[stream], intake)

    def _require_most_rows(self, stream: Stream, accepted: int, intake: Intake) -> None:
        rejected = sum(count for (side, _), count in intake.rejected.items() if side == stream)
        unusable = rejected - (intake.empty_labels if stream is Stream.LABELS else 0)
        if 0 < accepted < unusable:
            share = f"{unusable:,} of {unusable + accepted:,}"
            problem = f"{self.origin(stream)}: most of the {stream} cannot be used ({share})"
            raise InputError("\n".join([problem, *intake.explain()]))


class TopicSource(EventSource):
    """The configured topics, from early enough for the predictions made since `start`, and to their ends."""

    def __init__(self, config: Config, complete_until: int, start: int = NEVER) -> None:
        self.names, self.complete_until = tuple(config.stream_topics), complete_until
        self._topics = {Stream.PREDICTIONS: config.predictions.topic, Stream.LABELS: config.label_topics}
        self._start = start

    def origin(self, stream: Stream) -> str:
        return f"topic {', '.join(self._topics[stream])}"

    def events(
        self, config: Config, intake: Intake, on_progress: Callable[[float], None]
    ) -> Generator[Events, None, None]:
        since = round_down(self._start, MINUTE) - config.join.lead_in
        return read_topics(config, intake, config.stream_topics, since, on_progress, self._note_deleted)

    def _note_deleted(self, before: int) -> None:
        self.deleted_before = before


class RecordedDecoder:
    """Decodes Kafka's records as the service does, but waits for schemas, and dates what it rejects."""

    def __init__(self, config: Config, intake: Intake) -> None:
        self._config, self._intake = config, intake
        self._decoder = Decoder(config, intake, registry=config.schema_registry)
        self._transcoder = transcoder_for(config, config.schema_registry, intake)
        self.needs_keys, self.needs_headers = self._decoder.needs_keys, self._decoder.needs_headers

    def decode(self, records: Records) -> Iterator[Events]:
        for piece in pieces_to_decode([self._transcoded(records)], self._config):
            yield from self._decoder.decode_records(piece.records[0], now=wall_clock())
        if self._intake.timeline:
            self._intake.timeline.end_records()

    def _transcoded(self, records: Records) -> Records:
        """The transcoder leaves out the records that it rejects, which tells their times."""
        intake, before = self._intake, self._intake.rejected.copy()
        plain = self._transcoder.transcode(records)
        if intake.timeline and len(plain.offsets) < len(records.offsets):
            times = np.array(records.timestamps, np.int64)[~np.isin(records.offsets, plain.offsets)]
            for cause, count in (intake.rejected - before).items():
                intake.timeline.add_undated(*cause, times[np.arange(count) * len(times) // count])
        return plain


def read_topics(
    config: Config,
    intake: Intake,
    topics: Sequence[str],
    since: int,
    on_progress: Callable[[float], None],
    on_deleted: Callable[[int], None] = lambda before: None,
) -> Generator[Events, None, None]:
    """The accepted events from the record time `since` to where the topics end as iterating begins.

    It leaves no trace on the cluster. Any fault is a `MonitorError`.
    """
    decoder = RecordedDecoder(config, intake)
    wanted = Subscription(topics, since, keys=decoder.needs_keys, headers=decoder.needs_headers)
    read = 0
    with faults_explained(config.kafka), closing(KafkaReader(config.kafka, wanted)) as reader:
        for fetch in reader.read_to_end():
            if fetch.read_from is not None and fetch.read_from > since:
                on_deleted(fetch.read_from)
            for records in fetch.records:
                read += len(records.offsets)
                yield from decoder.decode(records)
            on_progress(read / max(1, read + sum(fetch.lag.values())))


def _name_of(path: Input) -> str:
    """Without its folders, since reports are passed around. A file's name need not be valid UTF-8."""
    return os.fsencode(Path(display_name(path)).name).decode(errors="replace")
