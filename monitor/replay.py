"""Runs the engine over recorded events, from files or from Kafka's topics."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol, Self

import numpy as np

from monitor.config import Config, TaskConfig
from monitor.decode import Decoder, Intake
from monitor.decode.budget import pieces_to_decode
from monitor.engine.arrays import NO_INTS
from monitor.engine.checkpoint import StateFolder
from monitor.engine.counts.history import Period
from monitor.engine.counts.store import ALL
from monitor.engine.engine import Engine
from monitor.engine.join.file_rows import describe_ties
from monitor.engine.join.mismatch import FirstIds
from monitor.engine.join.offline import Layout, OfflineJoin, Outcomes
from monitor.engine.join.score_order import ScoreSorter
from monitor.engine.limits import ENGINE_LIMITS, EngineLimits
from monitor.engine.metrics.curves import ExactByCurve, ExactFigures
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.errors import InputError
from monitor.events import Events, Lost, Reason, Records, Stream, Unusable
from monitor.outputs.report.periods import Bounds, with_period
from monitor.outputs.status import Reading, Status
from monitor.sources import Subscription
from monitor.sources.files import read_files
from monitor.sources.files.file_events import check_inputs, label_files
from monitor.sources.files.opening import Input, can_reread, display_name, rereadable
from monitor.sources.files.survey import Survey, sources_in, survey
from monitor.sources.kafka.reader import KafkaReader, faults_explained
from monitor.sources.registry import transcoder_for
from monitor.units import FOREVER, MINUTE, NEVER, format_time, round_down, round_up, wall_clock

log = logging.getLogger(__name__)

_READING_SHARE = 0.6  # of the time that a replay takes
_NOTABLE_SHARE = 0.02  # of the time in which rules were held, or of the labels that match nothing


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
    ) -> Iterator[Events]:
        """The accepted events, in any order. The rest are counted in `intake`. May raise `MonitorError`."""


class _MoreClasses(Exception):
    """A file that began as binary is not, so the replay must start again."""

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
    ) -> Iterator[Events]:
        found = self._survey or Survey(config)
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
        )
        accepted: Counter[Stream] = Counter()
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
                raise _MoreClasses(self._survey.config)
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
    ) -> Iterator[Events]:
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
) -> Iterator[Events]:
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


class Replay:
    """The engine, on a scratch folder, behind a join that takes events in any order."""

    def __init__(self, config: TaskConfig, limits: EngineLimits = ENGINE_LIMITS) -> None:
        # A replay joins the events itself, so it knows the times that the Flink job leaves out.
        config = config.model_copy(update={"join": config.join.model_copy(update={"deltas_topic": None})})
        self._config, self._scratch = config, TemporaryDirectory(prefix="monitor-replay-")
        endless = config.history.model_copy(update={"by_minute": FOREVER})
        self._engine = Engine(
            config.model_copy(update={"history": endless}), StateFolder(Path(self._scratch.name)), limits
        )
        self.join = OfflineJoin(config, self._engine.series, self._engine.folder.path / "rows", limits)
        self._limits, self._parents = limits, NO_INTS
        self.add, self.note_unusable = self.join.add, self._engine.note_unusable

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.folder.close()
        self._scratch.cleanup()

    @property
    def latest(self) -> int:
        return self.join.latest

    def note_deleted(self, before: int) -> None:
        """The source has lost records from before this time."""
        self._engine.note_read_from(before)
        log.warning(
            "Kafka has deleted records from before %s, so outcomes before %s may be missing",
            format_time(before),
            format_time(before + self._config.join.lead_in),
        )

    def keep_mistakes_of(self, period: Period) -> None:
        """Before `finish`: the period that will be reported, which history widens to whole minutes."""
        if self._engine.sampler:
            self._engine.sampler.period = Period(
                round_down(period.start, MINUTE), round_up(period.stop, MINUTE)
            )

    def note_lost(self, lost: Iterable[Lost]) -> None:
        """Before `finish`: the rejected events, at their own times, so that the rules allow for them."""
        self._engine.alerting.completeness.losses.foresee()
        self._engine.note_lost(lost)

    @property
    def paused(self) -> bool:
        """After `finish`: whether pauses in the labels held the rules for a notable share of the time."""
        return self._engine.paused_share() > _NOTABLE_SHARE

    def with_strays(self, snapshot: Snapshot) -> Snapshot:
        """After `finish`: its snapshot, with what lay after the watermark in the window `all`."""
        self._engine.counts.add_to_all(self.join.strays, self._engine.series.parents())
        return replace(snapshot, windows={**snapshot.windows, ALL: self._engine.counts.window(ALL)})

    def with_exact_period(self, snapshot: Snapshot) -> Snapshot:
        """After `finish`: a snapshot that has a period, with that period's exact figures."""
        assert snapshot.period and snapshot.history
        if not self._config.label_space.paired:
            return snapshot
        scores, settled_before = self._sorter(PERIOD), snapshot.history.scores.settled_before
        for batch in self.join.outcomes():
            settled = batch.only(batch.labelled | (batch.time < settled_before))
            self._sort(scores, settled.made_in(*snapshot.period))
        return replace(
            snapshot, exact_figures={**snapshot.exact_figures, snapshot.period: _exact_figures(scores)}
        )

    def _sorter(self, window: str) -> ScoreSorter:
        return ScoreSorter(self._engine.folder.path / f"scores of {window}", self._limits)

    def _sort(self, scores: ScoreSorter, outcomes: Outcomes) -> None:
        scores.add(self._parents[outcomes.series], outcomes.truth, outcomes.score, outcomes.weight)

    def finish(
        self, watermark: int, on_progress: Callable[[float], None] = lambda _: None, *, strays: bool = False
    ) -> Snapshot:
        """`strays` says that `with_strays` will follow."""
        engine, scores = self._engine, self._sorter(ALL)
        self._parents = engine.series.parents()  # before any series retires
        self.join.counted_until = FOREVER if strays and self._config.join.settle == "on_label" else watermark

        def sort(outcomes: Outcomes) -> None:
            if self._config.label_space.paired:
                self._sort(scores, outcomes.only(outcomes.settled_at <= self.join.counted_until))

        for deltas, labels, until in self.join.steps(watermark, engine.counts, on_progress, sort):
            engine.apply(deltas, [(Stream.LABELS, labels)], until)
        engine.finish()
        if engine.sampler:
            self.join.fill(engine.sampler, watermark, engine.incident_periods())
        snapshot, delays = engine.snapshot(), self.join.activity
        activity = replace(snapshot.activity, delay_counts=delays.delay_counts, delay_sum=delays.delay_sum)
        held = self.paused or bool(snapshot.alerts.feed_holds)
        return replace(
            snapshot,
            config=self._config,
            has_wait=self._config.join.needs_wait,
            activity=activity,
            exact_figures={ALL: _exact_figures(scores)},
            alerts=replace(snapshot.alerts, held=held),
        )


def _exact_figures(scores: ScoreSorter) -> ExactByCurve:
    found: defaultdict[tuple[int, int], ExactFigures] = defaultdict(ExactFigures)
    for ties in scores.ties():
        found[ties.curve].add(ties.score, ties.positive, ties.negative, ties.outcomes)
    return dict(found)


def _repeated_ids(count: int, layout: Layout) -> str:
    found = f"{count:,} predictions repeat an id of the same model"
    if layout is Layout.ROWS:
        return f"{found}. With no times, every row counts. If those rows are copies, remove them."
    return (
        f"{found}, and no time tells which label is whose, so only the first of each is scored. "
        "Give --id once for each column that it takes to tell them apart, or give both files times."
    )


def replay(
    config: Config,
    predictions: Path,
    labels: Path | Sequence[Path] | None = None,
    as_of: int | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Status:
    """Raises `InputError` for a file that cannot be used. History is kept by the minute, all of it.

    `labels` is one file, or one for each of the config's sources.
    """
    return replay_source(config, FileSource(predictions, labels), as_of, on_progress)


def replay_source(
    config: Config,
    source: EventSource,
    as_of: int | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
    inspect: Callable[[OfflineJoin, Snapshot], None] | None = None,
    period: Bounds | None = None,
    *,
    keep_ids: bool = False,
    comparing: bool = False,
) -> Status:
    """`inspect` is given the join and the final snapshot, while the join's scratch rows still exist.

    With `keep_ids`, it may call the join's `predictions`. With `comparing`, most answers may be unknown.
    """
    replayed = partial(
        _replay,
        source=source,
        as_of=as_of,
        on_progress=on_progress,
        inspect=inspect,
        period=period,
        keep_ids=keep_ids,
        comparing=comparing,
    )
    with source.opened(config) as task:
        try:
            return replayed(task)
        except _MoreClasses as found:
            task = found.config
        return replayed(task)


def _replay(
    config: Config,
    source: EventSource,
    as_of: int | None,
    on_progress: Callable[[float], None],
    inspect: Callable[[OfflineJoin, Snapshot], None] | None,
    period: Bounds | None,
    *,
    keep_ids: bool,
    comparing: bool,
) -> Status:
    if as_of is None:
        as_of = source.complete_until
    intake = Intake(dates_losses=True)
    recorded = source.events(config, intake, lambda f: on_progress(f * _READING_SHARE))
    first_ids = FirstIds()
    with Replay(config) as run:
        if keep_ids:
            run.join.keep_ids()
        kept = recorded if as_of is None else (_up_to(as_of, events, intake) for events in recorded)
        run.add(first_ids.keeping(kept), source.layout)
        run.note_unusable(_unusable_up_to(as_of, intake))
        run.join.timed = source.timed
        if as_of is not None and not source.timed:
            raise InputError("--as-of needs a time column; name it with --time")
        _require_usable_events(intake, source, config)
        _require_answers(intake, source, comparing=comparing)
        if source.deleted_before is not None:
            run.note_deleted(source.deleted_before)
        watermark, strays = run.join.end_of_bulk() if as_of is None else (as_of, 0)
        if not source.timed:
            watermark = config.join.wait  # every event stands at 0, and all has settled one `wait` later
        elif intake.timeline:
            run.note_lost(intake.timeline.up_to(watermark))
        if period and source.timed:
            run.keep_mistakes_of(period.at(watermark))
        snapshot = run.finish(
            watermark, lambda f: on_progress(_READING_SHARE + f * (1 - _READING_SHARE)), strays=strays > 0
        )
        if strays:
            snapshot = run.with_strays(snapshot)
            intake.warnings["stray_times"] = (
                f"{strays:,} events are dated long after all the others, up to {format_time(run.latest)}. "
                "They count only in the window `all`. If their times are right, give the last as --as-of."
            )
        if run.join.repeated_ids:
            intake.warnings["repeated_ids"] = _repeated_ids(run.join.repeated_ids, source.layout)
        if run.join.tied_labels:
            intake.warnings["tied_labels"] = describe_ties(run.join.tied_labels)
        _warn(intake, snapshot, first_ids, paused=run.paused)
        if not source.timed:
            snapshot = replace(snapshot, watermark=NEVER, windows={ALL: snapshot.windows[ALL]}, history=None)
        reading = Reading(intake.read, intake.rejected, intake.skipped, intake.warnings)
        status = Status(snapshot, reading, sources=source.names)
        if period is not None:
            status = replace(status, snapshot=run.with_exact_period(with_period(status, period).snapshot))
        if inspect:
            inspect(run.join, status.snapshot)
        return status


def _name_of(path: Input) -> str:
    """Without its folders, since reports are passed around. A file's name need not be valid UTF-8."""
    return os.fsencode(Path(display_name(path)).name).decode(errors="replace")


def _up_to(as_of: int, events: Events, intake: Intake) -> Events:
    kept = np.flatnonzero(events.time <= as_of)
    if len(kept) == len(events.time):
        return events
    intake.read[events.stream] -= len(events.time) - len(kept)
    return events.only(kept)


def _unusable_up_to(as_of: int | None, intake: Intake) -> Iterator[Unusable]:
    for time, series, names in intake.take_unusable():
        kept = time <= (FOREVER if as_of is None else as_of)
        yield Unusable(time[kept], series[kept], names)


def _require_usable_events(intake: Intake, source: EventSource, config: Config) -> None:
    for stream in (Stream.PREDICTIONS, Stream.LABELS):
        origin = source.origin(stream)
        rejected = sum(count for (side, _), count in intake.rejected.items() if side == stream)
        if intake.read[stream] > rejected:
            continue
        if rejected:
            raise InputError("\n".join([f"{origin}: none of the {stream} can be used", *intake.explain()]))
        if stream == Stream.PREDICTIONS:
            filtered = " that `where` keeps" if config.predictions.where else ""
            filtered += " in the `sample`" if config.sample < 1 else ""
            raise InputError(f"{origin}: there are no predictions{filtered} (up to --as-of, if given)")


def _require_answers(intake: Intake, source: EventSource, *, comparing: bool) -> None:
    """So many unknown values speak of other classes than the config's, unless they are a candidate's."""
    accepted = intake.answered + intake.unanswered
    mostly_unknown = 2 * intake.unknown_answers > accepted and not comparing
    if mostly_unknown or (intake.unanswered and not intake.answered):
        raise InputError(
            f"{source.origin(Stream.PREDICTIONS)}: {intake.unanswered:,} of the {accepted:,} predictions "
            f"hold no usable answer, first at {intake.first_unanswered}. For a class under a second name, "
            "set `aliases` (--alias)."
        )


def _warn(intake: Intake, snapshot: Snapshot, first_ids: FirstIds, *, paused: bool) -> None:
    for line in intake.explain():
        log.warning("%s", line)
    read, unmatched = intake.read[Stream.LABELS], snapshot.unmatched(Stream.LABELS)
    # Ids are logged and kept out of the report, which is passed around.
    if unmatched > _NOTABLE_SHARE * read and (
        why := first_ids.explain(mostly_unmatched=2 * unmatched > read)
    ):
        log.warning("labels: %s of %s match no prediction. %s", f"{unmatched:,}", f"{read:,}", why)
    if paused:
        log.warning(
            "rules were held after pauses in the labels; if those are normal, raise labels.max_silence"
        )
    if snapshot.config.join.settle == "after_wait":
        log.info("predictions of the last join.wait have not settled, so the windows leave them out")
