"""Runs the checks in order, each on the config as the ones before have left it."""

import logging
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from monitor.config import Config, load_config
from monitor.config.loading import given_keys
from monitor.decode import Intake
from monitor.doctor.checks import id_matching, label_arrival
from monitor.doctor.checks.class_values import check_classes
from monitor.doctor.checks.decoding import (
    Decoded,
    Event,
    arrivals,
    check_accepted,
    check_encoding,
    check_presets,
    decode_sample,
)
from monitor.doctor.checks.field_paths import check_fields, id_candidates
from monitor.doctor.checks.id_matching import matches, row_finder
from monitor.doctor.checks.topics import (
    Traffic,
    VisibleTopics,
    check_retention,
    estimate_disk,
    missing_topic,
    visible_topics,
)
from monitor.doctor.draft import Draft
from monitor.doctor.findings import Finding, Level, render, without_secrets
from monitor.doctor.sampling import Budget, Extent, Overlap, Sampler, count, value_bytes
from monitor.doctor.survey import Survey
from monitor.events import Partition, Records, Stream
from monitor.sources.kafka.client import Client
from monitor.sources.kafka.history import faults_explained
from monitor.sources.kafka.libraries import open_client
from monitor.sources.kafka.positions import partitions_of
from monitor.sources.registry import transcoder_for
from monitor.units import DAY, wall_clock

log = logging.getLogger(__name__)

_LOOK_BACK = 30 * DAY
_FEW = 100  # events that pass `where`, below which more records are read


def propose_config(path: Path | None) -> str:
    """What `monitor doctor` prints. Raises `MonitorError` if Kafka or the registry cannot be used."""
    config = load_config(path)
    draft = Draft(given_keys(path), config)
    logging.getLogger("monitor.decode").setLevel(logging.ERROR)  # rejections are findings here
    log.info("sampling the topics on %s", ", ".join(config.kafka.bootstrap_servers))
    with faults_explained(config.kafka):
        findings = examine(draft, Budget())
    return render(findings, *without_secrets(draft.tree, draft.config))


def examine(draft: Draft, budget: Budget) -> list[Finding]:
    """Edits the draft. May raise `Unavailable` and `RegistryUnavailable`."""
    with closing(open_client(draft.config.kafka, keys=False, headers=False)) as client:
        return list(dict.fromkeys(_Examination(draft, client, budget).findings()))


class _Examination:
    def __init__(self, draft: Draft, client: Client, budget: Budget) -> None:
        self._draft = draft
        self._client = client
        self._unframed = Intake()
        transcode = transcoder_for(draft.config, self._unframed).transcode
        self._sampler = Sampler(client, draft.config.kafka, transcode, budget)
        self._extents: dict[Stream, Extent] = {}
        self._decoded: dict[Stream, Decoded] = {}
        # These three gather the events of every source.
        self._joined_predictions: dict[tuple[str, int, int], Event] = {}
        self._joined_labels: list[Event] = []
        self._latest_labels: list[Event] = []

    def findings(self) -> Iterator[Finding]:
        """Each source of labels is examined on its own, and then what they give together."""
        draft, given = self._draft, self._draft.config
        topics = self._client.describe({*given.stream_topics, *given.topics})
        visible = visible_topics(given.kafka, topics)
        flows: dict[Stream, list[Traffic]] = {stream: [] for stream in Stream}
        for source in range(len(given.label_sources)):
            draft.source = source
            for finding in self._sample(topics, visible):
                yield _naming(given.label_key(source), finding)
            for finding in self._check_source(draft.narrowed(given)):
                yield _naming(given.label_key(source), finding)
            for stream in (Stream.LABELS,) if source else Stream:
                flows[stream].append(traffic := self._traffic(stream, self._decoded[stream]))
                for name in draft.section(stream).topic:
                    if name in topics and not given.join.deltas_topic:
                        yield from check_retention(
                            draft.config, name, visible.settings.get(name, {}), traffic
                        )

        predictions = list(self._joined_predictions.values())
        pairs = label_arrival.pair_up(predictions, self._joined_labels)
        yield from label_arrival.check_label_kinds(draft, self._latest_labels, pairs)
        if pairs:
            yield from label_arrival.check_coverage(draft.config, predictions, pairs)

        if deltas := given.join.deltas_topic:  # the service then reads no other topic, and holds no rows
            if deltas not in topics:
                yield missing_topic("join.deltas_topic", deltas, visible.names)
            elif "retention.ms" in (settings := visible.settings.get(deltas, {})):
                yield from check_retention(draft.config, deltas, settings, flows[Stream.LABELS][0])
        elif self._decoded[Stream.PREDICTIONS].events:
            yield estimate_disk(draft.config, flows)

    def _sample(self, topics: Mapping[str, Any], visible: VisibleTopics) -> Iterator[Finding]:
        for stream in (Stream.LABELS,) if self._draft.source else Stream:
            names = self._draft.section(stream).topic
            yield from (
                missing_topic(f"{stream}.topic", name, visible.names) for name in names if name not in topics
            )
            present = {name: topics[name] for name in names if name in topics}
            self._extents[stream] = self._extent(stream, partitions_of(present))
            if present and not self._latest[stream]:
                yield Finding(
                    Level.UNSURE, f"No {stream} to sample", f"None was read from {', '.join(present)}."
                )

    def _check_source(self, given: Config) -> Iterator[Finding]:
        draft = self._draft
        yield from check_encoding(given, self._latest, self._unframed)
        yield from check_presets(self._latest)

        surveys = self._surveys(self._latest)
        candidates = {stream: id_candidates(surveys[stream], draft.path(stream, "id")) for stream in Stream}
        overlap = yield from self._check_ids(surveys, candidates)
        for stream in filter(surveys.get, Stream):
            yield from check_fields(draft, stream, surveys[stream])
        yield from check_classes(draft, surveys, self._surveys(_sides(overlap)))

        for stream, latest in self._latest.items():
            self._decoded[stream] = decode_sample(draft.narrowed(draft.config), stream, latest)
            yield from check_accepted(
                stream,
                decode_sample(given, stream, latest),
                self._decoded[stream],
                all_read=self._extents[stream].all_read,
            )
        yield from self._check_delays(self._latest if draft.paired else _sides(overlap))

    def _extent(self, stream: Stream, partitions: list[Partition]) -> Extent:
        extent = self._sampler.extent(partitions)
        rare = self._draft.section(stream).where and len(self._draft.survey(stream, extent.latest)) < _FEW
        return self._sampler.extent(partitions, times=25) if rare and not extent.all_read else extent

    def _check_ids(
        self, surveys: Mapping[Stream, Survey], candidates: Mapping[Stream, list[str]]
    ) -> Generator[Finding, None, Overlap | None]:
        draft = self._draft
        if draft.paired:
            return None
        if not all(candidates.values()):
            yield from id_matching.place_ids(draft, surveys, candidates, None)
            return None
        ours, theirs = candidates.values()

        def matcher(predictions: list[Records]) -> Callable[[Records], list[int]]:
            find = row_finder(draft.survey(Stream.PREDICTIONS, predictions), ours, theirs)
            return lambda labels: find(draft.survey(Stream.LABELS, [labels]))

        log.info("looking for the labels of sampled predictions")
        look_back = max(_LOOK_BACK, 4 * draft.config.join.wait)
        overlap = self._sampler.overlap(
            self._extents[Stream.PREDICTIONS], self._extents[Stream.LABELS], look_back, matcher
        )
        predictions, labels = self._surveys(_sides(overlap)).values()
        best = id_matching.best_match(draft, matches(predictions, labels, ours, theirs))
        yield from id_matching.place_ids(draft, surveys, candidates, best)
        yield from (
            id_matching.check_spelling(best)
            if best
            else [id_matching.explain_no_match(draft, surveys, self._extents, overlap)]
        )
        return overlap

    def _check_delays(self, sides: Mapping[Stream, list[Records]]) -> Iterator[Finding]:
        draft, config = self._draft, self._draft.narrowed(self._draft.config)
        predictions, labels = (decode_sample(config, stream, sides[stream]).events for stream in Stream)
        if pairs := label_arrival.pair_up(predictions, labels):
            yield from label_arrival.check_wait(draft, pairs)
        for stream, latest in self._latest.items():
            yield from label_arrival.check_grace(
                draft, stream, self._decoded[stream].events, arrivals(config, stream, latest)
            )
        self._joined_predictions |= {(one.id, one.time, one.value): one for one in predictions}
        self._joined_labels += labels
        self._latest_labels += self._decoded[Stream.LABELS].events

    def _traffic(self, stream: Stream, decoded: Decoded) -> Traffic:
        extent = self._extents[stream]
        sampled = max(count(extent.latest), 1)
        return Traffic(
            *self._sampler.rates(extent),
            events_per_record=len(decoded.events) * self._draft.config.sample / sampled,
            bytes_per_record=sum(map(value_bytes, extent.latest)) / sampled,
            history=wall_clock() - extent.oldest,
            trimmed=any(held.start for held in extent.ranges.values()),
        )

    @property
    def _latest(self) -> dict[Stream, list[Records]]:
        return {stream: extent.latest for stream, extent in self._extents.items()}

    def _surveys(self, batches: Mapping[Stream, list[Records]]) -> dict[Stream, Survey]:
        return {stream: self._draft.survey(stream, batches[stream]) for stream in Stream}


def _naming(key: str, finding: Finding) -> Finding:
    """Says which of several sources a finding is about, unless it is about the predictions alone."""
    if key == "labels" or "predictions" in finding.title:
        return finding
    title, seen, advice = (re.sub(r"\blabels(?=\.[a-z])", key, text) for text in finding[1:])
    return Finding(finding.level, title if key in title else f"{title} ({key})", seen, advice)


def _sides(overlap: Overlap | None) -> dict[Stream, list[Records]]:
    return {
        Stream.PREDICTIONS: overlap.predictions if overlap else [],
        Stream.LABELS: overlap.labels if overlap else [],
    }
