"""Runs the checks in stages, so that each judges the config as it will be printed."""

import logging
import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from monitor.config.streams import IdPath
from monitor.decode import Intake
from monitor.doctor import arrival, delays, ids
from monitor.doctor.classes import check_classes
from monitor.doctor.fields import check_fields, id_candidates
from monitor.doctor.findings import Draft, Finding, Level
from monitor.doctor.label_field import check_label_field
from monitor.doctor.sampling import Extent, Overlap, Sampler, count, distinct, value_bytes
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
)
from monitor.events import Events, Partition, Records, Stream
from monitor.units import DAY, NEVER, wall_clock

log = logging.getLogger(__name__)

_LOOK_BACK = 30 * DAY
_FEW = 100  # events that pass `where`, below which more records are read


@dataclass
class _SourceSample:
    """What was read for one source of labels. `own` are the streams that no earlier source has read."""

    own: list[Stream]
    extents: dict[Stream, Extent] = field(default_factory=dict)
    overlap: Overlap | None = None
    decoded: dict[Stream, DecodedSample] = field(default_factory=dict)  # the latest records
    joinable: list[Events] = field(default_factory=list)  # predictions, and the labels that may be theirs
    timings: list[delays.Timing] = field(default_factory=list)


class Examination:
    """Runs the checks once, on what the sampler reads. Each may edit the draft for those after it.

    `unframed` counts the records that the sampler could not decode by their schemas.
    """

    def __init__(self, draft: Draft, topics: VisibleTopics, sampler: Sampler, unframed: Intake) -> None:
        self._draft = draft
        self._topics = topics
        self._sampler = sampler
        self._unframed = unframed
        self._given = draft.config
        others = (_SourceSample([Stream.LABELS]) for _ in draft.config.label_sources[1:])
        self._samples = [_SourceSample(list(Stream)), *others]
        self._rates: dict[Stream, list[StreamRate]] = {stream: [] for stream in Stream}

    def findings(self) -> list[Finding]:
        """Each stage runs for every source of labels before the next, which relies on its edits."""
        draft, samples = self._draft, self._samples
        found = self._of_each_source(self._check_shape)
        found += self._of_each_source(self._check_accepted)
        found += self._of_each_source(self._check_wait)
        joinable = [events for sample in samples for events in sample.joinable]
        by_source = [sample.timings for sample in samples]
        found += map(draft.settled, delays.check_repeats(draft, by_source, delays.timings(joinable)))
        found += self._of_each_source(self._check_grace)
        joined = arrival.join_sample(draft.config, joinable)
        labels = [events for sample in samples for events in sample.decoded[Stream.LABELS].events]
        found += map(draft.settled, arrival.check_label_kinds(draft, labels, joined))
        found += arrival.check_coverage(draft, labels, joined)
        for source in range(len(samples)):
            draft.source = source
            found += self._check_retention()
        found += self._check_storage()
        return list(dict.fromkeys(found))

    def sampled(self, stream: Stream, source: int) -> list[Records]:
        """Every record that `findings` kept of a stream, once."""
        sample = self._samples[source]
        return distinct([*sample.extents[stream].latest, *_sides(sample.overlap)[stream]])

    def _of_each_source(self, check: Callable[[], Iterator[Finding]]) -> list[Finding]:
        found: list[Finding] = []
        for source in range(len(self._samples)):
            self._draft.source = source
            found += (_naming(self._given.label_key(source), self._draft.settled(one)) for one in check())
        return found

    @property
    def _sample(self) -> _SourceSample:
        return self._samples[self._draft.source]

    @property
    def _extents(self) -> dict[Stream, Extent]:
        return self._samples[0].extents | self._sample.extents

    def _read_latest(self) -> Iterator[Finding]:
        partitions = self._topics.partitions
        for stream in self._sample.own:
            present = []
            for name in self._draft.section(stream).topic:
                if name in partitions:
                    present.append(name)
                else:
                    yield missing_topic(f"{stream}.topic", name, self._topics.names)
            held = [at for name in present for at in partitions[name]]
            self._sample.extents[stream] = self._extent(stream, held)
            if present and not self._latest[stream]:
                seen = f"None was read from {', '.join(present)}."
                yield Finding(Level.UNSURE, f"No {stream} to sample", seen)

    def _check_retention(self) -> Iterator[Finding]:
        config = self._draft.config
        for stream in self._sample.own:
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
            if self._samples[0].decoded[Stream.PREDICTIONS].accepted:
                yield estimate_disk(config, self._rates)
        elif deltas not in topics.partitions:
            yield missing_topic("join.deltas_topic", deltas, topics.names)
        elif "retention.ms" in topics.settings.get(deltas, {}):
            yield from check_retention(config, deltas, topics.settings[deltas], self._rates[Stream.LABELS][0])

    def _check_shape(self) -> Iterator[Finding]:
        draft = self._draft
        yield from self._read_latest()
        yield from check_encoding(self._given, self._latest, self._unframed)
        yield from check_presets(self._latest)

        surveys = self._surveys(self._latest)
        candidates = {stream: id_candidates(surveys[stream], draft.id_path(stream)) for stream in Stream}
        overlap = self._sample.overlap = yield from self._check_ids(surveys, candidates)
        for stream in filter(surveys.get, Stream):
            yield from check_fields(draft, stream, surveys[stream])
        joined = self._surveys(_sides(overlap))
        yield from check_label_field(draft, surveys[Stream.LABELS], joined)
        yield from check_classes(draft, surveys, joined)

    def _check_accepted(self) -> Iterator[Finding]:
        draft, sample = self._draft, self._sample
        for stream in sample.own:
            latest, all_read = self._latest[stream], self._extents[stream].all_read
            before = decode_sample(draft.narrowed(self._given), stream, latest)
            sample.decoded[stream] = decode_sample(draft.narrowed(draft.config), stream, latest)
            yield from check_accepted(stream, before, sample.decoded[stream], all_read=all_read)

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
        if best:
            yield from ids.check_spelling(best)
        else:
            yield ids.explain_no_match(draft, surveys, self._extents, overlap)
        return overlap

    def _check_wait(self) -> Iterator[Finding]:
        sample, overlap = self._sample, self._sample.overlap
        sides = self._latest if self._draft.paired else _sides(overlap)
        predictions, labels = (self._events(stream, sides[stream]) for stream in Stream)
        held = self._extents[Stream.PREDICTIONS].held
        if (
            overlap
            and count(overlap.predictions) + overlap.others < held
            and any(map(delays.ids_recur, (labels, predictions)))
        ):
            # The sample skips an id's other predictions, whose labels would seem slow ones of its own.
            unbroken = self._events(Stream.PREDICTIONS, self._with_ids_of(overlap.predictions))
            if delays.ids_recur(unbroken):
                # Before both sides were read in full, a prediction would seem to lack its label.
                since = max(map(_earliest, [unbroken] if overlap.labels_whole else [unbroken, labels]))
                predictions, labels = _from(since, unbroken), _from(since, labels)
        sample.joinable = [events for events in (*predictions, *labels) if len(events.time)]
        sample.timings = delays.timings(sample.joinable)
        yield from delays.check_wait(self._draft, sample.timings)

    def _with_ids_of(self, sampled: list[Records]) -> list[Records]:
        """The latest predictions that have the id of one of these."""
        draft, path = self._draft, [self._draft.id_path(Stream.PREDICTIONS)]
        log.info("looking for other predictions of the same ids")
        find = ids.row_finder(draft.survey(Stream.PREDICTIONS, sampled), path, path)
        return self._sampler.latest_matching(
            self._extents[Stream.PREDICTIONS], lambda more: find(draft.survey(Stream.PREDICTIONS, [more]))
        )

    def _events(self, stream: Stream, batches: list[Records]) -> list[Events]:
        return decode_sample(self._draft.narrowed(self._draft.config), stream, batches).events

    def _check_grace(self) -> Iterator[Finding]:
        for stream, decoded in self._sample.decoded.items():
            yield from delays.check_grace(self._draft, stream, self._latest[stream], decoded.events)

    def _rate(self, stream: Stream) -> StreamRate:
        extent = self._extents[stream]
        sampled = max(extent.sampled, 1)
        return StreamRate(
            *self._sampler.rates(extent),
            events_per_record=self._sample.decoded[stream].accepted * self._draft.config.sample / sampled,
            bytes_per_record=sum(map(value_bytes, extent.latest)) / max(count(extent.latest), 1),
            history=wall_clock() - extent.oldest,
            trimmed=extent.trimmed,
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


def _earliest(sample: list[Events]) -> int:
    return min((int(events.time.min()) for events in sample), default=NEVER)


def _from(time: int, sample: list[Events]) -> list[Events]:
    return [events.only(np.flatnonzero(events.time >= time)) for events in sample]


def _sides(overlap: Overlap | None) -> dict[Stream, list[Records]]:
    return {
        Stream.PREDICTIONS: overlap.predictions if overlap else [],
        Stream.LABELS: overlap.labels if overlap else [],
    }
