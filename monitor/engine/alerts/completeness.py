"""Which counts are incomplete, so that a fault in a feed never passes for a change in the model.

Where it is unknown how much is missing, `Completeness` gives spans of time that no rule may use. Where the
missing events were counted, its `Losses` say how many a look-back may lack.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from monitor.config import TaskConfig
from monitor.config.streams import StreamSection
from monitor.engine.alerts.baseline import LOOK_BACKS
from monitor.engine.alerts.records import FeedHold, Heard
from monitor.engine.alerts.targets import RuleTarget, Slots, Span, unit_of
from monitor.engine.counts.store import CountStore, LossCause
from monitor.engine.counts.tally import Deltas
from monitor.events import Floats, Ints, Lost, Mask, Reason, Stream
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER, SECOND, round_down, round_up

_MAX_SPANS = 100
_USUAL_PAUSES = 15  # a stream is silent after this many of its usual pauses
_NIGHTLY = 26 * HOUR
_UPLOADED_AGE = 2 * MINUTE  # older labels are taken for part of an upload
_LONGEST_UPLOAD = 30 * MINUTE  # one that lasts longer is a feed with a steady delay
_LOSSES_BY_MINUTE = 2 * DAY  # older losses are read by the hour
_LINGER = 5 * MINUTE  # a suppression outlasts its cause, so that a feed that fails on and off gives one page
_SKEWING = 0.05  # of the successes; more losses than this keep their time out of a baseline
_MAX_SUPPRESSIONS = 1000
_REJECTIONS = frozenset(Reason)

Origin = Stream | int  # a label source by its place; Stream.LABELS stands for all of them


class Completeness:
    """Says which of a target's counts can be trusted. What it knows survives a restart.

    Where silence stands for a label, an outcome is complete only if every label source flowed from its
    prediction until its own time, and the source had no gap in between. A class that an edit added is
    complete only from then on.
    """

    def __init__(self, config: TaskConfig, counts: CountStore, stored: Mapping[str, Any]) -> None:
        self._config, self._counts = config, counts
        self.silence_is_a_label = config.join.unlabelled != "ignore"
        self.losses = Losses(config, counts, stored.get("losses", {}))
        self.predictions = Presence(stored.get("predictions"))
        sources = stored.get("label_sources") or [()] * len(config.label_sources)
        self.label_sources = [Presence(*source) for source in sources]
        self._gaps: list[Span] = [(start, stop) for start, stop in stored.get("gaps", ())]
        self._classes_added: dict[int, int] = dict(stored.get("classes_added", ()))  # and when
        self._reweighed_at: int = stored.get("reweighed_at", NEVER)
        self._upload: Span = tuple(stored.get("upload", (NEVER, NEVER)))  # the latest, by the watermark

    @property
    def true_sources(self) -> list["Presence"]:
        """No rule rests on a proxy, so none waits for one."""
        sources = zip(self._config.label_sources, self.label_sources, strict=True)
        return [presence for section, presence in sources if not section.is_proxy]

    def stored(self) -> dict[str, Any]:
        return {
            "losses": self.losses.stored(),
            "predictions": self.predictions.stored(),
            "label_sources": [(source.stored(), source.added_at) for source in self.label_sources],
            "gaps": self._gaps,
            "classes_added": list(self._classes_added.items()),
            "reweighed_at": self._reweighed_at,
            "upload": self._upload,
        }

    def note_edit(self, label_sources: Sequence[int | None], new_classes: Iterable[int], now: int) -> None:
        """Each label source comes from its old place. One that has none begins now, as new classes do."""
        old = self.label_sources
        self.label_sources = [Presence(None, now) if place is None else old[place] for place in label_sources]
        self._classes_added |= dict.fromkeys(new_classes, now)

    def note_reweighed(self, now: int) -> None:
        """Earlier outcomes have weights on another scale, so no rule may sum them with later ones."""
        self._reweighed_at = now

    def reconfigure(self, config: TaskConfig) -> None:
        sections = (config.predictions, *config.label_sources)
        for section, presence in zip(sections, (self.predictions, *self.label_sources), strict=True):
            presence.silence_range = _silence_range(config, section)

    def note_events(self, origin: Origin, times: Ints, watermark: int) -> None:
        if origin == Stream.PREDICTIONS:
            self.predictions.see(times)
            return
        for source in [self.label_sources[origin]] if isinstance(origin, int) else self.label_sources:
            source.see(times)
        is_proxy = isinstance(origin, int) and self._config.label_sources[origin].is_proxy
        if times.min() < watermark - _UPLOADED_AGE and not is_proxy:
            began, last = self._upload
            self._upload = (watermark if watermark - last > _LONGEST_UPLOAD else began, watermark)

    def note_gap(self, watermark: int, complete_since: int) -> None:
        if not self._gaps:
            self._gaps = [(NEVER, complete_since)]
        elif complete_since > self._gaps[-1][1]:
            self._gaps = [*self._gaps, (watermark, complete_since)][-_MAX_SPANS:]

    def incomplete_spans(self, target: RuleTarget) -> list[Span]:
        """Of cohorts. The time since a label source was last heard is among them once it is silent."""
        spans = []
        if self.silence_is_a_label and target.needs_labels:
            for source in self.true_sources:
                pauses = self._pauses(source)
                pauses = pauses if source.active_since(self._counts.watermark) is None else pauses[:-1]
                spans += [(max(self._cohort_at(a), source.added_at), self._cohort_at(b)) for a, b in pauses]
            spans += [(self._cohort_at(start), self._cohort_at(stop)) for start, stop in self._gaps]
        if self._reweighed_at != NEVER and target.needs_labels:
            spans.append((NEVER, self._reweighed_at))
        added = self._classes_added.get(target.scope.class_index)
        if added is not None:
            # Its earlier predictions were stored as OTHER, and pass for misses until the last has its label.
            misses = target.needs_labels and not self._config.multilabel
            spans.append((NEVER, self._cohort_at(added + self._config.join.wait) if misses else added))
        return spans

    def labels_heard(self) -> tuple[int, int]:
        """When the latest label was dated, for the source that is furthest behind and for all."""
        heard = [source.heard(NEVER).last_event for source in self.true_sources]
        return min(heard), max(heard)

    def uploading(self, now: int) -> bool:
        """Whether old labels are arriving in bulk. Until they are all in, their absence means nothing."""
        began, last = self._upload
        return self.silence_is_a_label and now - last < _UPLOADED_AGE and now - began < _LONGEST_UPLOAD

    def labels_missing(self, now: int) -> bool:
        if not self.silence_is_a_label:
            return False
        spells = (source.active_since(now) for source in self.true_sources)
        paused = any(since is None or now < since + self._config.join.wait for since in spells)
        return paused or self._after_gap(now)

    def feed_holds(self, now: int) -> list[FeedHold]:
        return self.losses.feed_holds(now, with_gaps=self._after_gap(now))

    def paused_share(self, now: int) -> float:
        """Of the time since outcomes could first be trusted, the most that one label source's pauses took."""
        shares = [0.0]
        for source in self.true_sources:
            spans = self._pauses(source)
            if self.silence_is_a_label and len(spans) > 1:
                paused = sum(max(min(stop, now) - start, 0) for start, stop in spans[1:-1])
                paused += max(now - spans[-1][0] - source.max_silence, 0)
                shares.append(paused / max(now - spans[0][1], 1))
        return max(shares)

    def _cohort_at(self, time: int) -> int:
        """The cohort that can get no more labels after this time."""
        return time if self._counts.by_arrival else time - self._config.join.wait

    def _after_gap(self, now: int) -> bool:
        return self.silence_is_a_label and any(now < stop for _, stop in self._gaps)

    def _pauses(self, source: "Presence") -> list[Span]:
        """Until the next label comes, a pause cannot be told from a feed that has died."""
        starts = [NEVER, *(round_up(last + 1, MINUTE) for _, last in source.spells)]
        stops = [*(first + self._config.join.wait for first, _ in source.spells), FOREVER]
        spans = zip(starts, stops, strict=True)
        return [(max(start, source.added_at), stop) for start, stop in spans if stop > source.added_at]


def _silence_range(config: TaskConfig, section: StreamSection) -> tuple[int, int]:
    """The least and the most that `max_silence` may be; between them, it follows the stream's pace."""
    if section.max_silence:
        return section.max_silence, section.max_silence
    if section is config.predictions:
        return HOUR, _NIGHTLY
    if config.join.unlabelled == "ignore":
        return _NIGHTLY, _NIGHTLY
    return min(HOUR, max(config.join.wait, SECOND)), _NIGHTLY


class Presence:
    """A stream's spells of activity, by event time, so that late labels close the pause that they left.

    `added_at` is when an edit added the label source. Nothing was expected of it before then.
    """

    def __init__(self, stored: Any = None, added_at: int = NEVER) -> None:
        self.added_at, self.silence_range = added_at, (HOUR, _NIGHTLY)
        spells, active, idle = stored or ([], 0, 0)
        self._active_minutes, self._idle_minutes = int(active), int(idle)
        self.spells: list[tuple[int, int]] = [(first, last) for first, last in spells]

    def stored(self) -> Any:
        return self.spells, self._active_minutes, self._idle_minutes

    @property
    def max_silence(self) -> int:
        least, most = self.silence_range
        usual_pause = self._idle_minutes * MINUTE // max(self._active_minutes, 1)
        return min(most, max(least, _USUAL_PAUSES * usual_pause))

    def heard(self, began: int) -> Heard:
        return Heard(max(self.spells[-1][1] if self.spells else began, self.added_at), self.max_silence)

    def see(self, times: Ints) -> None:
        self._note_pace(times)
        found = [(int(times.min()), int(times.max()))]
        if found[0][1] - found[0][0] > self.max_silence:
            times = np.sort(times)
            pauses = np.flatnonzero(np.diff(times) > self.max_silence)
            firsts, lasts = times[np.r_[0, pauses + 1]], times[np.r_[pauses, -1]]
            found = list(zip(firsts.tolist(), lasts.tolist(), strict=True))
        merged: list[tuple[int, int]] = []
        for first, last in sorted(self.spells + found):
            if merged and first - merged[-1][1] <= self.max_silence:
                merged[-1] = (merged[-1][0], max(merged[-1][1], last))
            else:
                merged.append((first, last))
        self.spells = merged[-_MAX_SPANS:]

    def active_since(self, now: int) -> int | None:
        """When the present spell began, or None while the stream is silent."""
        return next((first for first, last in self.spells if first <= now <= last + self.max_silence), None)

    def _note_pace(self, times: Ints) -> None:
        previous = self.spells[-1][1] // MINUTE if self.spells else int(times.min()) // MINUTE - 1
        minutes = np.unique(times[times >= (previous + 1) * MINUTE] // MINUTE)
        if len(minutes):
            self._active_minutes += len(minutes)
            self._idle_minutes += int(minutes[-1]) - previous - len(minutes)


class Surge(NamedTuple):
    """Unusually many losses of one cause, by slot. They may change outcomes for `reach` after that."""

    stream: Stream
    reason: str
    starts: Ints
    stops: Ints
    counts: Ints
    reach: int

    def within(self, starts: Ints, stops: Ints) -> Floats:
        running = np.r_[0.0, self.counts.cumsum()]
        first = self.stops.searchsorted(starts - self.reach, side="right")
        found: Floats = running[self.starts.searchsorted(stops)] - running[first]
        return found


class _Suppression(NamedTuple):
    """A target would have fired between `start` and `stop`, but losses explain its change."""

    target: str
    stream: str
    reason: str
    usual_until: int  # the losses from then on are not normal
    start: int
    stop: int


class Losses:
    """What the rules must allow for the events that the store has counted as lost. False if there are none.

    Each could have been a success, so a rule must pass its level with that many added. A steady trickle is
    part of what is normal for a stream, so only a surge counts.
    """

    def __init__(self, config: TaskConfig, counts: CountStore, stored: Mapping[str, Any]) -> None:
        self._counts = counts
        self._wait = round_up(config.join.wait, MINUTE)
        # How long after a look-back a loss still counts for it: an event may arrive `grace` after its time.
        self._ahead = round_up(config.join.grace, MINUTE) + MINUTE
        self._foreseen = False
        self._label_reach = 0 if config.join.settle == "on_label" else self._wait
        self._suppressions = [_Suppression(*each) for each in stored.get("suppressions", ())]
        self._watched_since: int = stored.get("watched_since", FOREVER)  # a minute without losses is clean
        self._aged_at: int = stored.get("aged_at", NEVER)
        self._read: tuple[int, dict[LossCause, Deltas]] | None = None
        self._surges: dict[tuple[int, bool], list[Surge]] = {}  # as last worked out

    def __bool__(self) -> bool:
        return bool(self._by_cause()[1])

    def stored(self) -> dict[str, Any]:
        return {
            "suppressions": self._suppressions,
            "watched_since": self._watched_since,
            "aged_at": self._aged_at,
        }

    def watch_from(self, time: int) -> None:
        """Only the first call counts."""
        if self._watched_since == FOREVER:
            self._watched_since, self._surges = round_down(time, MINUTE), {}

    def foresee(self) -> None:
        """A replay adds all losses before any count, each at its event's time. None may act before then."""
        self._foreseen, self._ahead = True, 0

    def add(self, lost: Lost) -> None:
        if not self._foreseen:
            self.watch_from(int(lost.time.min()))
        self._counts.add_lost(lost)
        self._read, self._surges = None, {}

    def age(self, now: int) -> None:
        """Once an hour, lets go of what no look-back can reach."""
        if now // HOUR > self._aged_at // HOUR:
            self._aged_at, self._read, self._surges = now, None, {}
            self._watched_since = max(self._watched_since, self._oldest)
            self._suppressions = [each for each in self._suppressions if each.stop > self._oldest]

    def surges(self, target: RuleTarget, onset: int) -> list[Surge]:
        """Those that matter to the target, going by what was usual before a change at `onset`."""
        key = (onset, target.needs_labels)
        if key not in self._surges:
            self._surges = {other: found for other, found in self._surges.items() if other[0] == onset}
            self._surges[key] = list(self._find_surges(*key))
        return self._surges[key]

    def most_missing(self, surges: Sequence[Surge], starts: Ints, ends: Ints) -> Floats:
        """By end and look-back, how many events it may lack."""
        stops = ends[:, None] + self._ahead
        return sum((surge.within(starts, stops) for surge in surges), np.zeros(starts.shape))

    def suppress(self, target: RuleTarget, surges: Sequence[Surge], onset: int, start: int, end: int) -> None:
        """The rule would have fired on the look-back from `start` to `end`. The largest surge is named."""
        look_back = np.array([[start]]), np.array([end])
        surge = max(surges, key=lambda surge: self.most_missing([surge], *look_back).item())
        stop = int(surge.stops[surge.starts < end + self._ahead].max(initial=start)) + surge.reach + _LINGER
        new = _Suppression(
            repr(target.id), surge.stream.value, surge.reason, onset - surge.reach, start, stop
        )
        for old in [each for each in self._suppressions if each[:3] == new[:3] and each.stop >= start]:
            self._suppressions.remove(old)
            new = old._replace(stop=max(old.stop, stop))
        self._suppressions, self._surges = [*self._suppressions, new][-_MAX_SUPPRESSIONS:], {}

    def release(self, target: RuleTarget, now: int) -> None:
        """It has fired, so the losses did not explain its change after all."""
        name = repr(target.id)
        self._suppressions = [
            each._replace(stop=min(each.stop, now)) if each.target == name else each
            for each in self._suppressions
        ]

    def feed_holds(self, now: int, *, with_gaps: bool) -> list[FeedHold]:
        """`with_gaps`, every gap of the last `wait` is one, whether or not a metric has moved."""
        found = [(Stream(each.stream), each.reason, each.stop) for each in self._suppressions]
        if with_gaps:
            for (stream, reason), lost in self._by_cause()[1].items():
                if reason not in _REJECTIONS:
                    found.append((stream, reason, int(lost.time[-1]) + MINUTE + self._wait))
        latest = {(stream, reason): stop for stream, reason, stop in sorted(found) if stop > now}
        return [FeedHold(*cause, stop) for cause, stop in latest.items()]

    def sound_slots(self, target: RuleTarget, slots: Slots, shares: Floats) -> Mask:
        """Those that a baseline may be fitted to. If most have losses, those are this stream's normal."""
        name, starts, stops = repr(target.id), slots.starts, slots.stops
        unsuppressed = slots.outside((s.start, s.stop) for s in self._suppressions if s.target == name)
        shares = shares * unsuppressed
        successes = shares[0] * unit_of(shares[..., None])  # in events rather than weights
        running, clear = np.r_[0.0, successes.cumsum()], unsuppressed.copy()
        for surge in self.surges(target, slots.stop):
            around = running[1:] - running[stops.searchsorted(starts - surge.reach, side="right")]
            clear &= surge.within(starts, stops) <= _SKEWING * around
        return clear if 2 * successes[clear].sum() >= successes.sum() else unsuppressed

    @property
    def _oldest(self) -> int:
        return self._aged_at - int(LOOK_BACKS[-1]) - HOUR - self._wait

    def _by_cause(self) -> tuple[int, dict[LossCause, Deltas]]:
        """The time from which their slots are minutes rather than hours, and the losses."""
        if self._read is None:
            history = self._counts.losses()
            by_minute = round_down(self._aged_at - _LOSSES_BY_MINUTE, HOUR)
            by_minute = max(by_minute, round_up(history.minutes.start, HOUR))
            self._read = by_minute, history.by_cause(self._oldest, by_minute)
        return self._read

    def _find_surges(self, onset: int, needs_labels: bool) -> Iterator[Surge]:
        by_minute, losses = self._by_cause()
        for (stream, reason), lost in losses.items():
            if needs_labels:
                reach = self._wait if stream == Stream.PREDICTIONS else self._label_reach
            elif stream == Stream.PREDICTIONS:
                reach = 0  # a flag rate counts a prediction at once
            else:
                continue
            lengths = np.where(lost.time < by_minute, HOUR, MINUTE)
            usual = self._usual_a_minute((stream, reason), lost, onset - reach) * (lengths // MINUTE)
            over = lost.count > np.ceil(2 * usual + 3 * np.sqrt(usual))
            if over.any():
                yield Surge(
                    stream, reason, lost.time[over], (lost.time + lengths)[over], lost.count[over], reach
                )

    def _usual_a_minute(self, cause: LossCause, lost: Deltas, until: int) -> float:
        """The mean before a time, without the spans in which this cause suppressed a rule."""
        minutes = np.arange(self._watched_since, until, MINUTE)
        normal = np.ones(len(minutes), bool)
        for each in self._suppressions:
            if (each.stream, each.reason) == cause:
                normal[minutes.searchsorted(each.usual_until) : minutes.searchsorted(each.stop)] = False
        earlier = lost[(lost.time >= self._watched_since) & (lost.time < until)]
        return float(earlier.count[normal[minutes.searchsorted(earlier.time)]].sum() / max(normal.sum(), 1))
