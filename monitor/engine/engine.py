"""The engine: events and a watermark go in, snapshots and checkpoints come out."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from monitor.config import TaskConfig
from monitor.config.model import Join
from monitor.engine.alerts.alerting import Alerting
from monitor.engine.alerts.completeness import Origin
from monitor.engine.caveats import UNDATED, Caveat, CaveatKind, spans_of, with_caveats
from monitor.engine.checkpoint.fingerprint import accept_edit, fingerprint_of
from monitor.engine.checkpoint.folder import FORMAT, PENDING, SCHEDULED, StateFolder
from monitor.engine.checkpoint.migration import (
    adopt_rows,
    counted_by_format_2,
    have_rows,
    migrate,
    stored_fingerprint,
)
from monitor.engine.counts.activity import Activity
from monitor.engine.counts.history import Period
from monitor.engine.counts.series import SeriesTable
from monitor.engine.counts.store import ALL, WAITING, CountStore, blank_rollups
from monitor.engine.counts.tally import NO_DELTAS, Deltas
from monitor.engine.join import schedule
from monitor.engine.join.examples import NO_SAMPLE, Sampler
from monitor.engine.join.matching import match
from monitor.engine.join.outcomes import is_undated, published_deltas
from monitor.engine.join.rows import (
    ROW,
    WEIGHTED_ROW,
    brings_first_weights,
    hash_ids,
    mark_shared_records,
    rows_an_event,
    to_rows,
    with_unit_weights,
)
from monitor.engine.join.runs import RowTable, RunStore
from monitor.engine.join.streaming import count_rows, join_batch, stored_rows, too_late_to_join
from monitor.engine.limits import ENGINE_LIMITS, EngineLimits
from monitor.engine.savepoint import Savepoint
from monitor.engine.snapshot import Snapshot, describe_doomed
from monitor.events import (
    Events,
    Ints,
    Labels,
    Lost,
    Mask,
    Predictions,
    Published,
    Reason,
    SeriesKey,
    Stream,
    Unusable,
    none_awaited,
)
from monitor.units import DAY, FOREVER, HOUR, MAX_AHEAD, MINUTE, NEVER, format_time, round_up

log = logging.getLogger(__name__)

_REPLACED_FOR = 7 * DAY


class Refused(NamedTuple):
    """Events that the join left out. `cause` speaks of the first of them."""

    stream: Stream
    reason: Reason
    events: int
    first_id: str
    cause: str


class Engine:
    """The one loop body of the service, a replay and the demo. For one thread only.

    It opens the folder's last checkpoint. It raises `InputError` if the config would make those counts wrong,
    and `DamagedStateError` if they cannot be trusted. Events must be decoded by its own `config`, which
    numbers the classes as the state does. Counts depend only on which events were accepted and on the
    watermark, never on their order or batches. Nothing is durable before `checkpoint`, and
    `source_position` is whatever the caller saved with that.
    """

    def __init__(self, config: TaskConfig, folder: StateFolder, limits: EngineLimits = ENGINE_LIMITS) -> None:
        checkpoint = folder.load()
        stored = checkpoint.values
        edit = accept_edit(config, stored_fingerprint(checkpoint) if stored else fingerprint_of(config))
        config = edit.config.with_sent_weights() if stored.get("sent_weights") else edit.config
        self.config, self.folder, self.limits = config, folder, limits
        weighted = stored.get("counts", {}).get("weighted")
        # Runs are verified first, so that damaged state is set aside as it was found.
        self._pending, self._scheduled = (
            RunStore(folder.path / name, dtype, config.join.retention, stored.get(name, ()), limits)
            for name, dtype in ((PENDING, WEIGHTED_ROW if weighted else ROW), (SCHEDULED, schedule.SCHEDULED))
        )
        if stored and checkpoint.format < FORMAT:
            stored = migrate(checkpoint, folder, config)
        self.watermark: int = stored.get("watermark", NEVER)
        self.source_position: Any = stored.get("source_position")
        self.complete_since: int | None = stored.get("complete_since")
        self.read_from: int = stored.get("read_from", NEVER)  # the record time at which a rebuild began
        self._adopt_until: int = stored.get("adopt_until", NEVER)  # while rows of format 1 may be waiting
        self._upgraded_at: int = stored.get("upgraded_at", NEVER)  # until then, history goes by arrival
        self._stored_from: int = stored.get("stored_from", NEVER)  # no row from then on has expired
        self._caveats = tuple(map(Caveat.restored, stored.get("caveats", ())))
        self.series = SeriesTable(config.max_series, stored.get("series"))
        self.series.rearrange_segments(edit.segments)
        old_rules = bool(stored.get("joined_by_old_rules"))
        recounts = (old_rules or edit.join != config.join) and not config.join.deltas_topic
        if recounts:
            del stored["counts"]["rollups"][WAITING]  # its slots follow `wait` and `grace`
        self.counts = CountStore(config, self.watermark, stored.get("counts", {}), folder.blob, limits)
        self.alerting = Alerting(config, self.series, self.counts, stored.get("alerts", {}))
        if stored:
            self.alerting.completeness.note_edit(edit.label_sources, edit.new_classes, self.watermark)
        self.alerting.set_rules(config)
        self.sampler = Sampler(config) if config.page.show_ids else None
        if self.sampler:
            self.sampler.restore(stored.get("examples", ()), folder.blob)
        self._transitions_saved = 0
        self._activity = Activity()
        self._shorten_at = FOREVER
        self._remove_unnamed_files()
        self._note_edit(edit.keys)
        if recounts:
            self._recount(edit.join, old_rules=old_rules)
        self._make_room_for_weights()
        if self.counts.doomed:
            log.warning("%s", describe_doomed(self.counts.doomed))

    @property
    def late_before(self) -> int:
        """No later event is late. An earlier one is, if rows that it could affect are gone."""
        return self.watermark - self.config.join.grace

    @property
    def alerts_unsaved(self) -> bool:
        return self.alerting.incidents.transitions != self._transitions_saved

    def awaited(self, ids: Sequence[str], stream: Stream) -> Mask:
        """Format 1 sampled ids as they were written, so it has rows of some that `sample` now leaves out."""
        if self.watermark >= self._adopt_until:
            return none_awaited(ids, stream)
        # A prediction is kept only while its own label would be too.
        margin = self.config.join.wait if stream is Stream.PREDICTIONS else 0
        return have_rows(ids, self._pending, self.watermark - self.config.join.retention + margin)

    def reconfigure(self, config: TaskConfig) -> None:
        """The config may differ only in the keys that a reload applies."""
        edit = accept_edit(config, fingerprint_of(self.config))
        config = edit.config.with_sent_weights() if self.config.has_sent_weights else edit.config
        self.config = config
        self._note_edit(edit.keys)
        self._make_room_for_weights()
        self.alerting.set_rules(config)
        self.sampler = (self.sampler or Sampler(config)) if config.page.show_ids else None

    def note_read_from(self, time: int) -> None:
        """The source has no records from before this time."""
        self.read_from, self.complete_since = time, time + self.config.join.lead_in
        outcomes, predictions = Period(NEVER, self.complete_since), Period(NEVER, time + MAX_AHEAD)
        self._caveats = with_caveats(self._caveats, [Caveat(CaveatKind.UNREAD, "", outcomes, predictions)])

    def note_gap(self, resumed: int) -> None:
        """Records produced before this time were missed. Rules that take silence for a label must wait."""
        self.complete_since = max(self.complete_since or NEVER, resumed + self.config.join.wait)

    def note_incomplete(self, start: int, stop: int, cause: str) -> None:
        """Outcomes between these times may be missing."""
        caveat = Caveat(
            CaveatKind.LOST, cause, Period(start, stop), Period(start - self.config.join.wait, stop)
        )
        self._caveats = with_caveats(self._caveats, [caveat])

    def note_lost(self, lost: Iterable[Lost]) -> None:
        """Call it before `process` is given what was read with them, so that the rules allow for them."""
        for each in lost:
            if each.reason not in tuple(Reason):  # a gap, which began at the watermark
                self._mark_lost(each.reason, [Period(self.watermark, int(each.time.max()) + 1)], each.stream)
            # Whatever its record says, an event that is read now was not produced before the watermark.
            self.alerting.completeness.losses.add(each._replace(time=np.maximum(each.time, self.watermark)))

    def note_unusable(self, unusable: Iterable[Unusable]) -> None:
        """They have no outcome, but a comparison passes no candidate that has many more of them."""
        for time, rows, names in unusable:
            kept = self._fully_named(names)[rows]
            series = self.series.assign(names, rows[kept], time[kept])
            self.counts.add_unusable(time[kept], series, self.series.parents())

    def process(self, batch: Sequence[Events], watermark: int, *, caught_up: bool = True) -> list[Refused]:
        """Join a batch, then move the watermark on, if the one given is later."""
        if any(brings_first_weights(events, self.config) for events in batch):
            self._start_weighing()
        timely, tables, refused = [], [], []
        for events in batch:
            hashes = hash_ids(events.ids)
            late = self._late(events, hashes)
            if late.any():
                refused.append(self._refuse_late(events, late))
                events, hashes = events.only(np.flatnonzero(~late)), hashes[~late]
            if len(events.time):
                timely.append(events)
                tables.append(to_rows(events, hashes, self.series, self.config, self._pending.dtype))
        deltas, excess = self._join(timely, tables) if timely else (NO_DELTAS, [])
        seen = [(each.source if isinstance(each, Labels) else each.stream, each.time) for each in timely]
        self._step(deltas, seen, watermark, caught_up)
        if self.sampler and timely:  # after the rules, so that it knows of an incident within this batch
            self.sampler.thin(self.watermark, self.series.parents(), self.incident_periods())
            for events, table in zip(timely, tables, strict=True):
                self.sampler.name(events.ids, table.keys[:: rows_an_event(self.config)])
        return refused + excess

    def process_published(
        self, batch: Sequence[Published], watermark: int, *, caught_up: bool = True
    ) -> None:
        """The same, where another system has done the join."""
        self.counts.by_arrival |= any(map(is_undated, batch))
        if not self.config.weighted and any((each.weight != 1).any() for each in batch):
            self._start_weighing()
        deltas = Deltas.concat(
            published_deltas(each, self.series, self.config.join, self.read_from) for each in batch
        )
        self._step(
            deltas, [seen for each in batch for seen in each.event_times.items()], watermark, caught_up
        )

    def apply(
        self, deltas: Deltas, seen: Iterable[tuple[Origin, Ints]], watermark: int, *, caught_up: bool = True
    ) -> None:
        """Count what a join found, and check the rules. `seen` has the times of the events behind it."""
        watermark = max(self.watermark, watermark)
        if self.complete_since is not None:
            self.alerting.completeness.note_gap(self.watermark, self.complete_since)
        self.alerting.note_events(seen, self.watermark)
        deltas = self._hold_back(deltas, watermark)
        while True:  # a day at a time, so that the rules see each one before history lets go of its minutes
            until = self._next_stop(deltas, watermark)
            self.alerting.catch_up(self.watermark, until)
            before, self.watermark = self.watermark, until
            self.counts.advance(until)
            for due in schedule.release(self._scheduled, before, until, self.limits.released_deltas):
                self._count(due)
            if until == watermark:
                break
            self._count(deltas[deltas.time <= until])
            deltas = deltas[deltas.time > until]
        self._count(deltas)
        self.alerting.advance(watermark, caught_up=caught_up)

    def savepoint(self) -> Savepoint:
        """It can take back calls of `apply` in which no delta was later than the watermark given."""
        return Savepoint([self, self.counts, *self.alerting.mutable_parts()])

    def finish(self) -> None:
        """No more events will come, as in a replay: test the minute under way, and explain every alert."""
        self.alerting.finish(self.watermark)

    def incident_periods(self) -> list[tuple[tuple[int, ...], int, Period]]:
        """The series, class and periods of each alert, for the sampler."""
        return self.alerting.incident_periods()

    def paused_share(self) -> float:
        """The share of the time so far in which rules were suppressed because labels had paused."""
        return self.alerting.completeness.paused_share(self.watermark)

    def snapshot(self) -> Snapshot:
        windows = {name: self.counts.window(length) for name, length in self.config.window_lengths.items()}
        return Snapshot(
            config=self.config,
            watermark=self.watermark,
            series=self.series.entries,
            windows=windows | {ALL: self.counts.window(ALL)},
            waiting_counts=self.counts.window(WAITING).total,
            folded=self.series.folded,
            alerts=self.alerting.view(self.watermark),
            activity=self._activity,
            caveats=with_caveats(self._caveats, [UNDATED]) if self.counts.by_arrival else self._caveats,
            doomed_history=self.counts.doomed,
            sample=self.sampler.sample(self.watermark, self.series.parents()) if self.sampler else NO_SAMPLE,
            history=self.counts.history(),
            arrivals=self.counts.arrivals(),
            label_ages=self.counts.label_ages(),
            losses=self.counts.losses(),
            retired=self.series.retired,
            weighted=self.counts.weighted,
            by_arrival=self.counts.by_arrival,
        ).on_one_scale()

    def checkpoint(self, source_position: Any) -> None:
        """Sync the runs, commit, then unlink: a crash at any step leaves one whole checkpoint."""
        values = {
            "fingerprint": fingerprint_of(self.config),
            "watermark": self.watermark,
            "source_position": source_position,
            "complete_since": self.complete_since,
            "read_from": self.read_from,
            "adopt_until": self._adopt_until,
            "upgraded_at": self._upgraded_at,
            "stored_from": self._stored_from,
            "sent_weights": self.config.has_sent_weights,
            "caveats": self._caveats,
            "series": self.series.stored(),
            "counts": self.counts.stored(),
            "alerts": self.alerting.stored(),
            "examples": self.sampler.stored(self.watermark) if self.sampler else [],
            PENDING: self._pending.prepare_checkpoint(),
            SCHEDULED: self._scheduled.prepare_checkpoint(),
        }
        self.folder.save(values)
        self.source_position, self._transitions_saved = source_position, self.alerting.incidents.transitions
        self._remove_unnamed_files()

    def _fully_named(self, names: Sequence[SeriesKey]) -> Mask:
        """A broken record often lacks its model or version too, and must not pass for a new one."""
        known = {series.key[:2] for series in self.series.entries.values()}
        models = {self.config.name, *(model for model, _ in known)}
        return np.array([bool(key.version) or key.model not in models or key[:2] in known for key in names])

    def _next_stop(self, deltas: Deltas, watermark: int) -> int:
        """The end of the next day that has anything to count, or `watermark` if that is within a day."""
        first = min(
            int(deltas.time.min(initial=watermark)), schedule.next_time(self._scheduled, self.watermark)
        )
        first = max(first, self.watermark)
        return watermark if watermark - first <= DAY else round_up(first + 2, DAY) - 1

    def _join(self, batch: Sequence[Events], tables: Sequence[RowTable]) -> tuple[Deltas, list[Refused]]:
        latest: Predictions | None = None
        for events, table in zip(batch, tables, strict=True):
            if isinstance(events, Predictions):
                latest = events
            elif latest and not set(self.config.predictions.topic).isdisjoint(self.config.label_topics):
                mark_shared_records(table, events, latest)
        adopted = NO_DELTAS
        if self.watermark < self._adopt_until:
            adopted = adopt_rows(batch, self._pending, self.config, self.watermark, self._upgraded_at)
        joined = join_batch(
            RowTable.concat(tables), self._pending, self.config, self.limits, self._upgraded_at
        )
        self._activity = self._activity.with_delays(joined.label_delays)
        if self.sampler:
            self.sampler.offer(joined.rows, joined.matches, joined.changed)
        left_out = np.split(
            joined.excess[:: rows_an_event(self.config)], np.cumsum([len(each.time) for each in batch[:-1]])
        )
        most = self.limits.events_an_id
        cause = f"it already has {most:,} events, the most that one id may; is it a placeholder?"
        excess = [
            Refused(events.stream, Reason.BAD_ID, int(rows.sum()), events.ids[int(rows.argmax())], cause)
            for events, rows in zip(batch, left_out, strict=True)
            if rows.any()
        ]
        return Deltas.concat([adopted, joined.deltas]), excess

    def _late(self, events: Events, hashes: Ints) -> Mask:
        late = events.time < self.late_before
        if late.any():
            join = self.config.join
            stored_from = max(self._stored_from, self.watermark - join.retention - join.wait)
            late[late] = too_late_to_join(
                hashes[late, 0], events.time[late], self._pending, stored_from, join.wait
            )
        return late

    def _refuse_late(self, events: Events, late: Mask) -> Refused:
        self._mark_lost(Reason.LATE, spans_of(events.time[late]), events.stream)
        first = int(late.argmax())
        dated = format_time(int(events.time[first]))
        cause = f"it is dated {dated}, and events of that time are no longer stored; raise `join.grace`"
        return Refused(events.stream, Reason.LATE, int(late.sum()), events.ids[first], cause)

    def _mark_lost(self, cause: str, spans: Iterable[Period], stream: Stream) -> None:
        caveats = (Caveat.of(CaveatKind.LOST, str(cause), span, [stream], self.config.join) for span in spans)
        self._caveats = with_caveats(self._caveats, caveats)

    def _note_edit(self, keys: Sequence[str]) -> None:
        """Records that are read from now on mean something else than those that were read before."""
        keys = [key for key in keys if key != "join.grace"]
        if self.watermark == NEVER:
            return
        now = Period(self.watermark + 1, self.watermark + 1)
        reweighed = [key for key in keys if key.endswith("fields.weight")]
        for kind, edited in ((CaveatKind.EDITED, keys), (CaveatKind.REWEIGHED, reweighed)):
            if edited:
                streams = {
                    Stream.LABELS if key.startswith("labels") else Stream.PREDICTIONS for key in edited
                }
                caveat = Caveat.of(kind, ", ".join(edited), now, streams, self.config.join)
                self._caveats = with_caveats(self._caveats, [caveat])
        if reweighed:
            self.alerting.completeness.note_reweighed(now.start)

    def _recount(self, join_before: Join, *, old_rules: bool) -> None:
        """Brings what the stored rows count as up to date, since later events take back from that."""
        before, parents = self.config.model_copy(update={"join": join_before}), self.series.parents()
        for rows, which in stored_rows(self._pending, self._stored_from, join_before.wait, self.limits):
            if old_rules:
                old, unsettled = counted_by_format_2(rows, which, before, self.watermark)
                self.counts.add_to_cohorts(unsettled, parents)
            else:
                old = count_rows(rows, match(rows, join_before), which, before, self._upgraded_at)
            self.counts.add_waiting(old[old.time <= self.watermark], parents)
            matches = match(rows, self.config.join)
            new = count_rows(rows, matches, which, self.config, self._upgraded_at)
            if self.sampler:
                self.sampler.revise(rows, matches, which[rows.predictions])
            self._count(self._hold_back(Deltas.concat([new, -old]).netted(), self.watermark))
            if self._scheduled.unwritten_rows > self.limits.unwritten_rows:
                self._scheduled.spill()

    def _hold_back(self, deltas: Deltas, watermark: int) -> Deltas:
        """Schedules those that are later than the watermark, and gives the rest."""
        early = deltas.time > watermark
        if not early.any():
            return deltas
        schedule.hold(self._scheduled, deltas[early])
        return deltas[~early]

    def _step(
        self, deltas: Deltas, seen: Sequence[tuple[Origin, Ints]], watermark: int, caught_up: bool
    ) -> None:
        """`apply`, and the upkeep that only an endless stream needs."""
        minute = self.watermark // MINUTE
        self.apply(deltas, seen, watermark, caught_up=caught_up)
        self._scheduled.expire(self.watermark + 1)
        expired = self._pending.expire(self.watermark - self.config.join.retention)
        self._stored_from = max(self._stored_from, expired + 1)
        if caught_up and self.watermark != NEVER:  # an hour on the wall, in which the edit can be undone
            self._shorten_at = min(self._shorten_at, self.watermark + HOUR)
        if self.watermark >= self._shorten_at:
            self.counts.shorten_history()
        for store in (self._pending, self._scheduled):
            if store.unwritten_rows > self.limits.unwritten_rows:
                store.spill()
        if self.watermark // MINUTE != minute:
            self._fold_retired_versions()

    def _count(self, deltas: Deltas) -> None:
        if deltas:
            parents = self.series.parents()
            self._activity = self._activity.with_deltas(deltas, parents)
            self.alerting.note_counts(self.counts.add(deltas, parents, self._upgraded_at))

    def _fold_retired_versions(self) -> None:
        """Make room by folding the versions that no row, delta or rolling window can still refer to."""
        join, longest = self.config.join, max(self.config.window_lengths.values(), default=0)
        quiet = max(
            join.retention + join.wait, join.wait + longest, blank_rollups(self.config)[WAITING].length
        )
        if not self.series.crowded:
            quiet = max(quiet, join.wait + _REPLACED_FOR)
        latest = max((series.last_seen for series in self.series.entries.values()), default=NEVER)
        mapping = self.series.fold_retired(min(self.watermark, latest) - quiet, self.alerting.firing_series())
        if mapping is not None:
            self.counts.move_series(mapping)
            self._activity = self._activity.moved(mapping)
            self.alerting.forget_series(np.flatnonzero(mapping != np.arange(len(mapping))))
            if self.sampler:
                self.sampler.forget(mapping)
        unused_before = self.counts.history_start() - join.wait
        freed_before = self.series.free_retired(unused_before, self.limits.retired_series)
        self.counts.cut_history(freed_before + join.wait)

    def _start_weighing(self) -> None:
        """Each earlier label stood for itself alone, so its weight of 1 is on the same scale."""
        log.info("labels have come with weights, so the figures are weighted from now on")
        self.config = self.config.with_sent_weights()
        self._make_room_for_weights()
        self.alerting.set_rules(self.config)

    def _make_room_for_weights(self) -> None:
        """Once, when the first weight is configured or read. Rows that already wait weigh 1."""
        if self.config.weighted and self._pending.dtype == ROW:
            self._pending.convert(WEIGHTED_ROW, with_unit_weights)
            self.counts.weighted = True

    def _remove_unnamed_files(self) -> None:
        self._pending.remove_unnamed_files()
        self._scheduled.remove_unnamed_files()
