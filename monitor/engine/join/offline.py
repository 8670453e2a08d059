"""The join over a finite set of events, which may come in any order and are never late."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from enum import Enum, auto
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import msgpack

from monitor.config import TaskConfig
from monitor.config.model import Join
from monitor.engine.arrays import NO_INTS
from monitor.engine.counts.activity import Activity
from monitor.engine.counts.rollup import Rollup
from monitor.engine.counts.series import Series, SeriesTable
from monitor.engine.counts.store import CountStore
from monitor.engine.counts.tally import EMPTY, NO_DELTAS, Deltas, Tally, gathered
from monitor.engine.join.examples import Incident, Sampler
from monitor.engine.join.file_rows import one_case_a_row, with_labels_dated, with_majority_last
from monitor.engine.join.joined import Joined
from monitor.engine.join.matching import NO_LABEL, NO_TRUTH, Grouped, Matches, group_rows, label_delays, match
from monitor.engine.join.outcomes import count_predictions, count_unmatched_labels, late_changes, with_truth
from monitor.engine.join.rows import hash_ids, mark_shared_records, replay_row, to_rows
from monitor.engine.join.runs import RowTable, Run, merged, open_run, write_run
from monitor.engine.limits import ENGINE_LIMITS, EngineLimits
from monitor.events import Events, Floats, Ints, Labels, Mask, Predictions, Stream
from monitor.prefetch import closing_source, prefetched
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER, SECOND, round_down, round_up

if TYPE_CHECKING:
    from monitor.engine.join.id_store import IdStore

_HASHED_AT_ONCE = 1 << 12  # no other thread runs meanwhile, and more would leave the processor's cache
_STRAY_EVENTS, _STRAY_SHARE = 6, 0.001  # the most that may be left out of the time span
# Labels reach the rules a step at a time. Those whose delays hardly differ need few steps.
_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR)
_MANY_STEPS, _FEW_STEPS = 1000, 24
_FINEST = 15 * MINUTE  # into which a longer step can be divided


class Layout(Enum):
    """How a prediction and its label may lie in what is read."""

    APART = auto()  # in two files
    RECORDS = auto()  # a Kafka record may hold both
    ROWS = auto()  # each row of one file holds both


class Step(NamedTuple):
    """What became known from `start` until before `stop`."""

    start: int
    stop: int
    on_time: Deltas
    late: Deltas  # changes to the evidence, at their predictions' times
    known_at: Ints  # for each of those
    label_times: Ints

    @property
    def deltas(self) -> Deltas:
        return Deltas.concat([self.on_time, self.late])

    @property
    def divisible(self) -> bool:
        """Whether its halves would date an alert better. Prompt labels are dated by their predictions."""
        return self._middle < self.stop and bool((self.known_at - self.late.time > _FINEST).any())

    def halves(self) -> tuple["Step", "Step"]:
        return self._part(self.start, self._middle), self._part(self._middle, self.stop)

    @property
    def _middle(self) -> int:
        return round_up((self.start + self.stop + 1) // 2, _FINEST)

    def _part(self, start: int, stop: int) -> "Step":
        due, known, seen = (
            (start <= times) & (times < stop)
            for times in (self.on_time.time, self.known_at, self.label_times)
        )
        return Step(
            start, stop, self.on_time[due], self.late[known], self.known_at[known], self.label_times[seen]
        )


class Outcomes(NamedTuple):
    """Predictions that have a truth. Within one batch, those for the same id and label share a `case`."""

    case: Ints
    series: Ints
    predicted: Ints
    truth: Ints
    weight: Floats
    score: Floats  # NaN where none came
    time: Ints  # the prediction's
    settled_at: Ints  # the outcome's own time, by which windows go
    known_at: Ints

    @staticmethod
    def of(rows: Grouped, matches: Matches, join: Join) -> "Outcomes":
        every, body = np.ones(len(rows.predictions), bool), rows.table.body
        numbers, truth, settled_at, known_at = with_truth(rows, matches, every, join)
        label = matches.last_label[matches.truth != NO_TRUTH]
        weight = rows.weights(numbers, label)
        case = np.where(label != NO_LABEL, label, -1 - rows.group[numbers])
        series, predicted = (body[name][numbers].astype(np.int64) for name in ("series", "value"))
        score, time = body["score"][numbers], rows.time[numbers]
        return Outcomes(case, series, predicted, truth, weight, score, time, settled_at, known_at)

    @property
    def labelled(self) -> Mask:
        """The others have the truth that silence implies."""
        return self.case >= 0

    def only(self, kept: Mask) -> "Outcomes":
        return self if kept.all() else Outcomes._make(column[kept] for column in self)

    def made_in(self, start: int, stop: int) -> "Outcomes":
        return self.only((start <= self.time) & (self.time < stop))

    def of_series(self, numbers: Sequence[int]) -> "Outcomes":
        return self.only(np.isin(self.series, numbers))


class OfflineJoin:
    """Sorts rows by id through a scratch folder, then joins each id once, with all its rows at hand.

    Call `add` once. Labels may have the time NEVER, for none. Without `timed`, every time is 0.
    """

    def __init__(
        self, config: TaskConfig, series: SeriesTable, scratch: Path, limits: EngineLimits = ENGINE_LIMITS
    ) -> None:
        self.latest = NEVER
        self.activity = Activity()  # only its label delays are counted
        self.series: Mapping[int, Series] = {}  # as the rows number them, whatever the engine retires later
        self.repeated_ids = 0  # predictions whose id came before, where no time tells which label is theirs
        self.tied_labels = 0  # cases whose labels disagree, with neither a majority nor times to decide
        self.strays = NO_DELTAS  # what `steps` found after its watermark
        self.counted_until = FOREVER  # later outcomes are not in the window `all`; the replay sets it
        self.labels_timed = False  # whether any label came with a time
        if not config.join.needs_wait:
            config = config.model_copy(update={"join": config.join.model_copy(update={"wait": FOREVER})})
        self._config, self._series, self._scratch = config, series, scratch
        self._layout, self.timed = Layout.RECORDS, True
        self._predictions: Predictions | None = None  # the last that came
        self._hours = EMPTY  # how many events each has
        self._latest_by_hour: dict[int, int] = {}
        self._limits = limits
        self._dtype = replay_row(config)
        self._runs: list[Run] = []
        scratch.mkdir(exist_ok=True)
        self._ids: Sequence[str] = ()
        self._hashes = NO_INTS
        self._id_files: list[Path] = []
        self._id_store: IdStore | None = None
        self._label_seconds = [NO_INTS]
        self._passes = ExitStack()

    def close(self) -> None:
        """Ends the threads of the passes that were left unfinished."""
        self._passes.close()

    def keep_ids(self) -> None:
        """Before `add`, if `predictions` will be called."""
        from monitor.engine.join.id_store import IdStore  # which loads Arrow

        self._id_store = IdStore(self._scratch / "ids")

    def add(self, chunks: Iterable[Events], layout: Layout = Layout.RECORDS) -> None:
        self._layout = layout
        for table in prefetched(self._tables(chunks)):
            path = self._scratch / f"{len(self._runs)}.run"
            write_run(path, [table.sorted()], len(table), searchable=False)
            self._runs.append(open_run(path, self._dtype, len(table), NEVER))
        self.series = self._series.entries
        if self._id_store:
            self._id_store.flush()

    def end_of_bulk(self) -> tuple[int, int]:
        """The last time before a few events that lie far ahead of all the rest, and how many those are."""
        hours, counts = self._hours.keys, self._hours.counts
        later = counts.sum() - counts.cumsum()[:-1]
        pauses = np.diff(hours) * HOUR
        few = later <= min(max(_STRAY_EVENTS, _STRAY_SHARE * counts.sum()), counts.sum() / 10)
        usual = np.quantile(pauses[~few], 0.9) if (~few).any() else 0
        cuts = np.flatnonzero(few & (pauses > max(DAY, 10 * usual)))
        if not len(cuts):
            return self.latest, 0
        return self._latest_by_hour[int(hours[cuts[0]])], int(later[cuts[0]])

    def steps(
        self,
        watermark: int,
        counts: CountStore,
        on_progress: Callable[[float], None],
        on_outcomes: Callable[[Outcomes], None],
    ) -> Iterator[Step]:
        """The deltas up to the watermark, in the order in which a service would have learned of them.

        Meanwhile `on_outcomes` is given what `outcomes` would give, which spares it that pass.
        """
        # It compresses what waits for its step.
        on_time = replace(
            Rollup.spanning(FOREVER, counts.resolution), read_once=True, block_cells=self._limits.block_cells
        )
        late = _LateLabels(self._limits)
        joined = self._joined(watermark, counts, late, on_progress, on_outcomes)
        for deltas in prefetched(gathered(joined, self._limits.replay_deltas)):
            on_time = on_time.add(deltas.netted(counts.resolution))
        labels = np.unique(np.concatenate(self._label_seconds)) * SECOND
        return prefetched(_in_steps(on_time, late, labels, watermark))

    def fill(self, sampler: Sampler, watermark: int, incidents: Sequence[Incident]) -> None:
        """A second pass over the rows, since the incidents are known only once all have been counted."""
        parents = self._series.parents()
        for rows in self._grouped():
            sampler.offer(rows, match(rows, self._config.join), np.ones(len(rows.predictions), bool))
            sampler.thin(watermark, parents, incidents)
        for path in self._id_files:
            ids = msgpack.decode(path.read_bytes())
            sampler.name(ids, hash_ids(ids)[:, 0])

    def outcomes(self) -> Iterator[Outcomes]:
        """Another pass over all the joined rows. No id spans two batches."""
        for rows in self._grouped():
            yield Outcomes.of(rows, match(rows, self._config.join), self._config.join)

    def predictions(self) -> Iterator[Joined]:
        """Another pass, over every counted prediction, in the order of the ids' hashes. It needs `keep_ids`.

        No id spans two batches, and a batch may be empty.
        """
        assert self._id_store
        for rows in self._grouped():
            yield Joined.of(rows, match(rows, self._config.join), self._config.join, self._id_store)

    def _grouped(self) -> Iterator[Grouped]:
        def grouped(table: RowTable) -> Grouped:
            rows = group_rows(table)
            if not self.timed or rows.time.min() == NEVER:
                self.repeated_ids += len(rows.repeats)
            rows = with_labels_dated(rows, self.latest)
            if self._layout is Layout.APART:
                rows, ties = with_majority_last(rows)
                self.tied_labels += ties
            return one_case_a_row(rows, timed=self.timed) if self._layout is Layout.ROWS else rows

        self.repeated_ids = self.tied_labels = 0
        batches = prefetched(map(grouped, merged(self._runs, self._limits.merged_rows)))
        return self._passes.enter_context(closing_source(batches))

    def _tables(self, chunks: Iterable[Events]) -> Iterator[RowTable]:
        held: list[RowTable] = []
        for events in chunks:
            if len(events.time):
                held.append(self._to_rows(events))
            if sum(map(len, held)) >= self._limits.replay_spill_rows:
                yield RowTable.concat(held)
                held = []
        if held:
            yield RowTable.concat(held)

    def _to_rows(self, events: Events) -> RowTable:
        new_ids = events.ids is not self._ids  # both sides of one file share theirs
        if new_ids:
            starts = range(0, len(events.ids), _HASHED_AT_ONCE)
            self._ids = events.ids
            self._hashes = np.concatenate([hash_ids(events.ids[n : n + _HASHED_AT_ONCE]) for n in starts])
        if self._id_store and (new_ids or events.stream == Stream.PREDICTIONS):
            self._id_store.add(events.ids, self._hashes, of_labels=events.stream == Stream.LABELS)
        is_truth = isinstance(events, Labels) and not self._config.label_sources[events.source].is_proxy
        if is_truth and self._config.join.unlabelled != "ignore":
            self._label_seconds.append(np.unique(events.time[events.time != NEVER] // SECOND))
        if events.stream == Stream.PREDICTIONS and self._config.page.show_ids:
            self._id_files.append(self._scratch / f"{len(self._id_files)}.ids")
            self._id_files[-1].write_bytes(msgpack.encode(list(events.ids), enc_hook=str))
        self.latest = max(self.latest, int(events.time.max()))
        self.labels_timed |= isinstance(events, Labels) and bool(events.time.max() != NEVER)
        self._note_hours(events.time)
        table = to_rows(events, self._hashes, self._series, self._config, self._dtype)
        if isinstance(events, Predictions):
            self._predictions = events
        elif self._predictions and self._layout is not Layout.APART:
            mark_shared_records(table, events, self._predictions)
        return table

    def _note_hours(self, times: Ints) -> None:
        times = np.sort(times[times != NEVER], kind="stable")  # which is quick when they are in order
        ends = np.flatnonzero(np.diff(times // HOUR, append=FOREVER))
        self._hours += Tally(times[ends] // HOUR, np.diff(ends, prepend=-1))
        for time in times[ends].tolist():
            self._latest_by_hour[time // HOUR] = max(time, self._latest_by_hour.get(time // HOUR, NEVER))

    def _joined(
        self,
        watermark: int,
        counts: CountStore,
        late: "_LateLabels",
        on_progress: Callable[[float], None],
        on_outcomes: Callable[[Outcomes], None],
    ) -> Iterator[Deltas]:
        """The deltas as they end up. What `late` is given, they take out of the evidence."""
        config, done, total = self._config, 0, sum(map(len, self._runs))
        for rows in self._grouped():
            matches = match(rows, config.join)
            on_outcomes(Outcomes.of(rows, matches, config.join))
            late.step = late.step or self._step_for(rows, matches)
            changes, known_at = late_changes(rows, matches, config.join, late.step, _FINEST)
            late.add(changes[known_at <= watermark], known_at[known_at <= watermark])
            for deltas in (
                *count_predictions(rows, matches, np.ones(len(rows.predictions), bool), config, 1),
                count_unmatched_labels(rows, matches.unmatched_labels, config, 1),
                -changes[changes.time <= watermark],
            ):
                due = deltas
                if deltas.time.max(initial=watermark) > watermark:
                    due = deltas[deltas.time <= watermark]
                    if config.join.settle == "on_label":
                        self.strays = Deltas.concat([self.strays, deltas[deltas.time > watermark]]).netted(
                            DAY
                        )
                yield Deltas(counts.coarsened(due.time, watermark), due.key, due.count)
            self.activity = self.activity.with_delays(label_delays(rows, matches))
            done += len(rows.table)
            on_progress(done / total)

    def _step_for(self, rows: Grouped, matches: Matches) -> int:
        """Rows are in the order of their ids' hashes, so any of them are a fair sample of the delays."""
        delays = label_delays(rows, matches)
        uneven = len(delays) and np.ptp(np.quantile(delays, [0.1, 0.9])) > HOUR
        span = (np.ptp(self._hours.keys) + 1) * HOUR if self._hours else 0
        least = max(span / _MANY_STEPS, _FINEST) if uneven else span / _FEW_STEPS
        return next((step for step in _STEPS if step >= least), _STEPS[-1])


class _LateLabels:
    """Changes to the evidence, compressed, by when they became known."""

    _MINUTES = 1 << 29  # more than any event is from 1970; a slot's number holds both of a change's times

    def __init__(self, limits: EngineLimits) -> None:
        self.step, self.starts = 0, NO_INTS
        self._changes = Rollup(
            1 << 62, 1 << 62, start=-(1 << 61), read_once=True, block_cells=limits.block_cells
        )

    @property
    def _resolution(self) -> int:
        return min(self.step, _FINEST)

    def add(self, changes: Deltas, known_at: Ints) -> None:
        self.starts = np.union1d(self.starts, known_at // self.step * self.step)
        slots = known_at // self._resolution * 2 * self._MINUTES + changes.time // MINUTE + self._MINUTES
        self._changes = self._changes.add(Deltas(slots, changes.key, changes.count).netted())

    def between(self, start: int, stop: int) -> tuple[Deltas, Ints]:
        """The changes, and when each became known, rounded down."""
        first, past = (-(-time // self._resolution) * 2 * self._MINUTES for time in (start, stop))
        found = Deltas.concat(self._changes.query(first, past))
        known, minute = np.divmod(found.time, 2 * self._MINUTES)
        return Deltas((minute - self._MINUTES) * MINUTE, found.key, found.count), known * self._resolution


def _in_steps(on_time: Rollup, late: _LateLabels, labels: Ints, watermark: int) -> Iterator[Step]:
    """Time in which no late label came is passed in long strides."""
    late.step = late.step or MINUTE
    starts = sorted({round_down(start, late.step) for start in on_time.block_starts()})
    edges = np.union1d(late.starts, late.starts + late.step)
    for first, past in pairwise([NEVER, *starts, watermark + 1]):
        block = Deltas.concat(on_time.query(first, past)).netted(on_time.resolution)
        within = edges[slice(*edges.searchsorted([first, past]))]
        for span in pairwise(np.union1d(within, [first, past]).tolist()):
            due, seen = (slice(*times.searchsorted(span)) for times in (block.time, labels))
            yield Step(*span, block[due], *late.between(*span), labels[seen])
