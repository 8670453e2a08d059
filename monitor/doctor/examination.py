"""Runs the checks in order, each on the config as the ones before have left it."""

import logging
import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from monitor.config import Config, load_config
from monitor.config.loading import given_keys
from monitor.config.streams import IdPath
from monitor.decode import Intake
from monitor.doctor import arrival, ids
from monitor.doctor.classes import check_classes
from monitor.doctor.fields import check_fields, id_candidates
from monitor.doctor.findings import Draft, Finding, Level, render, without_secrets
from monitor.doctor.sampling import Extent, Overlap, SampleBudget, TopicSampler, count, value_bytes
from monitor.doctor.survey import Survey
from monitor.doctor.topics import (
    DecodedSample,
    StreamRate,
    VisibleTopics,
    check_accepted,
    check_encoding,
    check_presets,
    check_retention,
    decode_sample,
    estimate_disk,
    missing_topic,
    visible_topics,
)
from monitor.events import Events, Partition, Records, Stream
from monitor.sources.kafka.libraries import open_client
from monitor.sources.kafka.reader import faults_explained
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
        findings = examine(draft, SampleBudget())
    return render(findings, *without_secrets(draft.tree, draft.config))


def examine(draft: Draft, budget: SampleBudget) -> list[Finding]:
    """Samples Kafka, and edits the draft. May raise `Unavailable` and `RegistryUnavailable`."""
    config, unframed = draft.config, Intake()
    with closing(open_client(config.kafka, keys=False, headers=False)) as client:
        sampler = TopicSampler(
            client, config.kafka, transcoder_for(config, config.schema_registry, unframed).transcode, budget
        )
        return Examination(draft, visible_topics(client, config), sampler, unframed).findings()


class Examination:
    """Runs the checks once, on what the sampler reads. Each may edit the draft for those after it.

    `unframed` counts the records that the sampler could not decode by their schemas.
    """

    def __init__(self, draft: Draft, topics: VisibleTopics, sampler: TopicSampler, unframed: Intake) -> None:
        self._draft = draft
        self._topics = topics
        self._sampler = sampler
        self._unframed = unframed
        self._extents: dict[Stream, Extent] = {}
        self._decoded: dict[Stream, DecodedSample] = {}
        # These gather what every source of labels gives.
        self._overlapping: list[Events] = []
        self._latest_labels: list[Events] = []
        self._rates: dict[Stream, list[StreamRate]] = {stream: [] for stream in Stream}

    def findings(self) -> list[Finding]:
        """Each source of labels is examined on its own, and then what they give together."""
        draft, given = self._draft, self._draft.config
        found: list[Finding] = []
        for source in range(len(given.label_sources)):
            draft.source = source
            streams = [Stream.LABELS] if source else list(Stream)  # the predictions are sampled once
            own = [*self._sample(streams), *self._check_source(draft.narrowed(given))]
            found += [_naming(given.label_key(source), finding) for finding in own]
            found += self._check_retention(streams)
        joined = arrival.join_sample(draft.config, self._overlapping)
        found += arrival.check_label_kinds(draft, self._latest_labels, joined)
        found += arrival.check_coverage(draft, self._overlapping, joined)
        found += self._check_storage()
        return list(dict.fromkeys(found))

    def _sample(self, streams: list[Stream]) -> Iterator[Finding]:
        partitions = self._topics.partitions
        for stream in streams:
            present = []
            for name in self._draft.section(stream).topic:
                if name in partitions:
                    present.append(name)
                else:
                    yield missing_topic(f"{stream}.topic", name, self._topics.names)
            self._extents[stream] = self._extent(stream, [at for name in present for at in partitions[name]])
            if present and not self._latest[stream]:
                seen = f"None was read from {', '.join(present)}."
                yield Finding(Level.UNSURE, f"No {stream} to sample", seen)

    def _check_retention(self, streams: list[Stream]) -> Iterator[Finding]:
        config = self._draft.config
        for stream in streams:
            rate = self._rate(stream)
            self._rates[stream].append(rate)
            for name in self._draft.section(stream).topic:
                if name in self._topics.partitions and not config.join.deltas_topic:
                    yield from check_retention(config, name, self._topics.settings.get(name, {}), rate)

    def _check_storage(self) -> Iterator[Finding]:
        """With a topic of deltas, the service reads no other, and holds no rows."""
        config, topics = self._draft.config, self._topics
        deltas = config.join.deltas_topic
        if not deltas:
            if self._decoded[Stream.PREDICTIONS].accepted:
                yield estimate_disk(config, self._rates)
        elif deltas not in topics.partitions:
            yield missing_topic("join.deltas_topic", deltas, topics.names)
        elif "retention.ms" in topics.settings.get(deltas, {}):
            yield from check_retention(config, deltas, topics.settings[deltas], self._rates[Stream.LABELS][0])

    def _check_source(self, given: Config) -> Iterator[Finding]:
        draft = self._draft
        yield from check_encoding(given, self._latest, self._unframed)
        yield from check_presets(self._latest)

        surveys = self._surveys(self._latest)
        candidates = {stream: id_candidates(surveys[stream], draft.id_path(stream)) for stream in Stream}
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
        self, surveys: Mapping[Stream, Survey], candidates: Mapping[Stream, Sequence[IdPath]]
    ) -> Generator[Finding, None, Overlap | None]:
        draft = self._draft
        if draft.paired:
            return None
        if not all(candidates.values()):
            yield from ids.place_ids(draft, surveys, candidates, None)
            return None
        ours, theirs = candidates.values()

        def matcher(predictions: list[Records]) -> Callable[[Records], list[int]]:
            find = ids.row_finder(draft.survey(Stream.PREDICTIONS, predictions), ours, theirs)
            return lambda labels: find(draft.survey(Stream.LABELS, [labels]))

        log.info("looking for the labels of sampled predictions")
        look_back = max(_LOOK_BACK, 4 * draft.config.join.wait)
        overlap = self._sampler.overlap(
            self._extents[Stream.PREDICTIONS], self._extents[Stream.LABELS], look_back, matcher
        )
        predictions, labels = self._surveys(_sides(overlap)).values()
        best = ids.best_match(draft, ids.matches(predictions, labels, ours, theirs))
        yield from ids.place_ids(draft, surveys, candidates, best)
        yield from (
            ids.check_spelling(best)
            if best
            else [ids.explain_no_match(draft, surveys, self._extents, overlap)]
        )
        return overlap

    def _check_delays(self, sides: Mapping[Stream, list[Records]]) -> Iterator[Finding]:
        draft, config = self._draft, self._draft.narrowed(self._draft.config)
        sample = [
            events for stream in Stream for events in decode_sample(config, stream, sides[stream]).events
        ]
        yield from arrival.check_wait(draft, arrival.join_sample(config, sample))
        for stream, latest in self._latest.items():
            yield from arrival.check_grace(draft, stream, latest, self._decoded[stream].events)
        self._overlapping += sample
        self._latest_labels += self._decoded[Stream.LABELS].events

    def _rate(self, stream: Stream) -> StreamRate:
        extent = self._extents[stream]
        sampled = max(count(extent.latest), 1)
        return StreamRate(
            *self._sampler.rates(extent),
            events_per_record=self._decoded[stream].accepted * self._draft.config.sample / sampled,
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
