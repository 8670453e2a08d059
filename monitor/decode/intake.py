"""Counts what was read, and tells of what was rejected."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np

from monitor.decode.columns import RowBatch
from monitor.decode.timeline import LossTimeline, positions_of
from monitor.events import Ints, Lost, Mask, Reason, Skip, Stream, Unusable

log = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 10
MAX_UNKNOWN_CLASSES = 12
_UNDATED = np.zeros(0, np.int64)


class Intake:
    """A task's counts of events read, rejected and skipped, by stream.

    `read` counts the events offered to a stream, accepted or not; `reject` does not add to it.
    Rejections are logged at a bounded rate, and the first place of each kind is kept for `explain`.
    `unlisted` has the first few classes that were accepted though the config does not list them.
    The rules allow for rejected events. The service gets them from `take_lost`, dated as they arrived, and a
    replay from `timeline`, dated as their events.
    """

    def __init__(
        self, monotonic: Callable[[], float] = time.monotonic, *, dates_losses: bool = False
    ) -> None:
        self.timeline = LossTimeline() if dates_losses else None
        self.read: Counter[Stream] = Counter()
        self.rejected: Counter[tuple[Stream, Reason]] = Counter()
        self.skipped: Counter[tuple[Stream, Skip]] = Counter()
        self.unlisted: dict[Stream, list[str]] = {}
        self.warnings: dict[str, str] = {}  # by code
        self.unusable: list[Unusable] = []  # until `take_unusable`
        self.answered = 0
        self.empty_labels = 0  # rejected, though they only lack their value
        self.unanswered = 0  # predictions that were accepted as flagging nothing
        self.unknown_answers = 0  # those of them that held a value
        self.first_unanswered = ""  # its place and cause, preferring one that held a value
        self._unanswered_logged_at = -math.inf
        self._lost: list[Lost] | None = None
        self._monotonic = monotonic
        self._first: dict[tuple[Stream, Reason], str] = {}
        self._logged_at: dict[tuple[Stream, Reason], float] = {}
        self._unknown: dict[tuple[Stream, Reason], list[str]] = {}

    def reject(
        self, stream: Stream, reason: Reason, count: int, place: str, cause: str, times: Ints = _UNDATED
    ) -> None:
        """`times` are when the events were produced, if that is known: one for each, or one for all."""
        if self._lost is not None and count:
            self._lost.append(spread(stream, reason, count, times))
        key = (stream, reason)
        self.rejected[key] += count
        self._first.setdefault(key, f"{place}: {cause}")
        now = self._monotonic()
        if key not in self._logged_at or now - self._logged_at[key] >= LOG_INTERVAL_SECONDS:
            self._logged_at[key] = now
            total = self.rejected[key]
            log.warning("%s: rejected as %s (%d so far) at %s: %s", stream, reason, total, place, cause)

    def reject_broken(self, stream: Stream, batch: RowBatch) -> None:
        """Counts each message whose events cannot be made out as one event that was read, and rejects it."""
        for reason in dict.fromkeys(row.reason for row in batch.broken):
            rows = [row for row in batch.broken if row.reason == reason]
            places = np.array([row.place for row in rows])
            self.read[stream] += len(rows)
            first = batch.describe(rows[0].place)
            self.reject(stream, reason, len(rows), first, rows[0].cause, _produced_at(batch, places))
            if self.timeline:
                self.timeline.add_undated(stream, reason, positions_of(batch, places))

    def keep_lost(self) -> None:
        """From now on, remember each rejection until `take_lost`."""
        self._lost = []

    def take_lost(self, record_times: Sequence[int], now: int) -> list[Lost]:
        """What was rejected since the last call. Those without a time are spread over `record_times`."""
        taken, self._lost = self._lost or [], []
        undated: Counter[tuple[Stream, str]] = Counter()
        for lost in taken:
            if not len(lost.time):
                undated[lost.stream, lost.reason] += int(lost.events.sum())
        dated = [lost for lost in taken if len(lost.time)]
        for kind, count in undated.items():
            dated.append(
                spread(*kind, count, np.array(record_times if len(record_times) else [now], np.int64))
            )
        return [lost._replace(time=np.where(lost.time < 0, now, lost.time.clip(max=now))) for lost in dated]

    def take_unusable(self) -> list[Unusable]:
        taken, self.unusable = self.unusable, []
        return taken

    def note_unanswered(self, count: int, unknown: int, first: str) -> None:
        if not self.unanswered or (unknown and not self.unknown_answers):
            self.first_unanswered = first
        self.unanswered += count
        self.unknown_answers += unknown
        if (now := self._monotonic()) - self._unanswered_logged_at >= LOG_INTERVAL_SECONDS:
            self._unanswered_logged_at = now
            log.warning("predictions: no usable answer (%d so far) at %s", self.unanswered, first)

    def warn_once(self, code: str, message: str) -> None:
        if code not in self.warnings:
            self.warnings[code] = message
            log.warning("%s", message)

    def note_unknown_classes(self, stream: Stream, reason: Reason, shown: Iterable[str]) -> None:
        seen = dict.fromkeys([*self._unknown.get((stream, reason), ()), *shown])
        self._unknown[stream, reason] = list(islice(seen, MAX_UNKNOWN_CLASSES + 1))

    def note_unlisted_classes(self, stream: Stream, shown: Iterable[str], treatment: str) -> None:
        """Tells of each value once, since it may be a typo."""
        seen = self.unlisted.setdefault(stream, [])
        room = MAX_UNKNOWN_CLASSES + 1 - len(seen)
        fresh = list(islice((one for one in shown if one not in seen), room))
        if fresh:
            seen += fresh
            more = " (further values go unreported)" if len(seen) > MAX_UNKNOWN_CLASSES else ""
            log.warning("%s: not in `classes`, so %s: %s%s", stream, treatment, ", ".join(fresh), more)

    def explain(self) -> list[str]:
        """One line for each stream and reason."""
        return [
            f"{stream}: {self.rejected[stream, reason]:,} rejected as {reason}, first at {first}"
            + _values_seen(self._unknown.get((stream, reason), []))
            for (stream, reason), first in self._first.items()
        ]


def spread(stream: Stream, reason: str, count: int, times: Ints) -> Lost:
    """So many events, shared evenly among the times."""
    parts = max(len(times), 1)
    counts = np.diff(np.arange(parts + 1) * float(count) // parts).astype(np.int64)
    return Lost(stream, reason, times[counts > 0] if len(times) else times, counts[counts > 0])


def _produced_at(batch: RowBatch, places: Ints) -> Ints:
    return batch.record_times(places) if batch.from_kafka and batch.record_times else _UNDATED


def _values_seen(shown: list[str]) -> str:
    if not shown:
        return ""
    more = " and more" if len(shown) > MAX_UNKNOWN_CLASSES else ""
    return f". Unknown values seen: {', '.join(shown[:MAX_UNKNOWN_CLASSES])}{more}"


class RowChecks:
    """Which rows of a batch are still accepted. A row is rejected once, for the first fault found in it."""

    def __init__(self, batch: RowBatch, stream: Stream, intake: Intake) -> None:
        self.accepted = np.ones(len(batch), np.bool_)
        self.sound_otherwise = self.accepted.copy()  # with no fault but in the predicted class or score
        self._batch = batch
        self._stream = stream
        self._intake = intake
        self._lost: list[tuple[Reason, Mask]] = []

    def skip(self, rows: Mask, why: Skip) -> None:
        """These rows hold no event, so they were not read."""
        if count := int(np.count_nonzero(rows & self.accepted)):
            self.accepted &= ~rows
            self._intake.read[self._stream] -= count
            self._intake.skipped[self._stream, why] += count

    def reject(self, faulty: Mask, reason: Reason, cause: Callable[[int], str]) -> None:
        """`cause` is asked about the first faulty row only."""
        if reason not in (Reason.BAD_PREDICTION, Reason.BAD_SCORE):
            self.sound_otherwise &= ~faulty
        fresh = faulty & self.accepted
        count = int(np.count_nonzero(fresh))
        if not count:
            return
        batch, row = self._batch, int(fresh.argmax())
        self.accepted &= ~fresh
        self._lost.append((reason, fresh))
        times = _produced_at(batch, batch.place[fresh])
        self._intake.reject(self._stream, reason, count, batch.locate(row), cause(row), times)

    def date_losses(self, times: Ints, dated: Mask) -> None:
        """After the last check, with the rows' times, and which of those can be believed."""
        timeline = self._intake.timeline
        if timeline:
            positions = positions_of(self._batch, self._batch.place)
            timeline.add_neighbours(self._stream, positions[dated], times[dated])
            for reason, rows in self._lost:
                timeline.add(self._stream, reason, times[rows & dated])
                timeline.add_undated(self._stream, reason, positions[rows & ~dated])
