"""When a stream has had events, and when it has been silent."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from monitor.config import TaskConfig
from monitor.config.streams import StreamSection
from monitor.engine.alerts.records import Heard, Span
from monitor.events import Ints, Stream
from monitor.units import FOREVER, HOUR, MINUTE, NEVER, SECOND, round_up

_MAX_SPELLS = 100
_USUAL_PAUSES = 15
_OLD = 2 * MINUTE
_LONGEST_UPLOAD = 30 * MINUTE
_NIGHTLY = 26 * HOUR

Origin = Stream | int  # a label source by its place; Stream.LABELS stands for all of them


class Presence:
    """Spells of activity, by event time, so that labels which arrive late close the gap that they left.

    `added_at` is when an edit added the label source. Nothing was expected of it before then.
    """

    def __init__(self, least: int, most: int, stored: Any = None, added_at: int = NEVER) -> None:
        self.least, self.most, self.added_at = least, most, added_at
        spells, active, idle = stored or ([], 0, 0)
        self._active_minutes, self._idle_minutes = int(active), int(idle)
        self.spells: list[tuple[int, int]] = [(first, last) for first, last in spells]

    def stored(self) -> Any:
        return self.spells, self._active_minutes, self._idle_minutes

    @property
    def max_silence(self) -> int:
        usual_pause = self._idle_minutes * MINUTE // max(self._active_minutes, 1)
        return int(min(self.most, max(self.least, _USUAL_PAUSES * usual_pause)))

    @property
    def latest(self) -> int:
        return self.spells[-1][1] if self.spells else NEVER

    def heard(self, began: int) -> Heard:
        return Heard(max(self.latest if self.spells else began, self.added_at), self.max_silence)

    def see(self, times: Ints) -> None:
        self._learn_pace(times)
        found = [(int(times.min()), int(times.max()))]
        if found[0][1] - found[0][0] > self.max_silence:
            times = np.sort(times)
            gaps = np.flatnonzero(np.diff(times) > self.max_silence)
            found = list(
                zip(times[np.r_[0, gaps + 1]].tolist(), times[np.r_[gaps, -1]].tolist(), strict=True)
            )
        merged: list[tuple[int, int]] = []
        for first, last in sorted(self.spells + found):
            if merged and first - merged[-1][1] <= self.max_silence:
                merged[-1] = (merged[-1][0], max(merged[-1][1], last))
            else:
                merged.append((first, last))
        self.spells = merged[-_MAX_SPELLS:]

    def active_since(self, watermark: int) -> int | None:
        """When the present spell began, or None while the stream is silent."""
        return next(
            (first for first, last in self.spells if first <= watermark <= last + self.max_silence), None
        )

    def _learn_pace(self, times: Ints) -> None:
        previous = self.latest // MINUTE if self.spells else int(times.min()) // MINUTE - 1
        minutes = np.unique(times[times >= (previous + 1) * MINUTE] // MINUTE)
        if len(minutes):
            self._active_minutes += len(minutes)
            self._idle_minutes += int(minutes[-1]) - previous - len(minutes)


class Uploads:
    """Tells when old labels are arriving in bulk. Until they are all in, their absence means nothing."""

    def __init__(self, began: int = NEVER, last: int = NEVER) -> None:
        self._began, self._last = began, last

    def stored(self) -> tuple[int, int]:
        return self._began, self._last

    def see(self, oldest: int, now: int) -> None:
        if oldest < now - _OLD:
            self._began = now if now - self._last > _LONGEST_UPLOAD else self._began
            self._last = now

    def under_way(self, now: int) -> bool:
        """One that never ends is no upload, but a feed with a steady delay."""
        return now - self._last < _OLD and now - self._began < _LONGEST_UPLOAD


class Feeds:
    """Whether events flow, and so which outcomes can be trusted.

    Where silence stands for a label, a dead label feed would pass for a change in the model. An outcome then
    counts only if every label source flowed from its prediction until its own time, and no records were lost
    in between.
    """

    def __init__(self, config: TaskConfig, stored: Mapping[str, Any]) -> None:
        self._join = config.join
        self.silence_is_a_label = config.join.unlabelled != "ignore"
        self.predictions = Presence(*_silence(config, config.predictions), stored.get("predictions"))
        sources = stored.get("label_sources") or [()] * len(config.label_sources)
        self.label_sources = [
            Presence(*_silence(config, source), *kept)
            for source, kept in zip(config.label_sources, sources, strict=True)
        ]
        self._uploads = Uploads(*stored.get("uploads", ()))
        self._losses: list[Span] = [(start, stop) for start, stop in stored.get("losses", ())]

    def stored(self) -> dict[str, Any]:
        return {
            "predictions": self.predictions.stored(),
            "label_sources": [(source.stored(), source.added_at) for source in self.label_sources],
            "uploads": self._uploads.stored(),
            "losses": self._losses,
        }

    def reconfigure(self, config: TaskConfig) -> None:
        sections = (config.predictions, *config.label_sources)
        for section, presence in zip(sections, (self.predictions, *self.label_sources), strict=True):
            presence.least, presence.most = _silence(config, section)

    def see(self, origin: Origin, times: Ints, watermark: int) -> None:
        if origin == Stream.PREDICTIONS:
            self.predictions.see(times)
            return
        for source in [self.label_sources[origin]] if isinstance(origin, int) else self.label_sources:
            source.see(times)
        self._uploads.see(int(times.min()), watermark)

    def note_loss(self, watermark: int, complete_since: int | None) -> None:
        if complete_since is not None and (not self._losses or complete_since > self._losses[-1][1]):
            self._losses = [*self._losses, (watermark if self._losses else NEVER, complete_since)][
                -_MAX_SPELLS:
            ]

    def uploading(self, now: int) -> bool:
        return self.silence_is_a_label and self._uploads.under_way(now)

    def labels_missing(self, now: int) -> bool:
        if not self.silence_is_a_label:
            return False
        spells = (source.active_since(now) for source in self.label_sources)
        paused = any(since is None or now < since + self._join.wait for since in spells)
        return paused or self.after_gap(now)

    def after_gap(self, now: int) -> bool:
        return self.silence_is_a_label and any(now < stop for _, stop in self._losses)

    def share_untrusted(self, now: int) -> float:
        """Of the time since outcomes could first be trusted, the most that one source's silences took."""
        shares = [0.0]
        for source in self.label_sources if self.silence_is_a_label else ():
            if len(spans := self._pauses(source)) > 1:
                lost = sum(max(min(stop, now) - start, 0) for start, stop in spans[1:-1])
                lost += max(now - spans[-1][0] - source.max_silence, 0)
                shares.append(lost / max(now - spans[0][1], 1))
        return max(shares)

    def untrusted(self) -> list[Span]:
        if not self.silence_is_a_label:
            return []
        return [*(span for source in self.label_sources for span in self._pauses(source)), *self._losses]

    def _pauses(self, source: Presence) -> list[Span]:
        """Until the next label comes, a pause cannot be told from a feed that has died."""
        starts = [NEVER, *(round_up(last + 1, MINUTE) for _, last in source.spells)]
        stops = [*(first + self._join.wait for first, _ in source.spells), FOREVER]
        spans = zip(starts, stops, strict=True)
        return [(max(start, source.added_at), stop) for start, stop in spans if stop > source.added_at]


def with_label_sources(
    stored: Mapping[str, Any], places: Sequence[int | None], watermark: int
) -> dict[str, Any]:
    """What `Feeds` stored, with each source taken from its old place. Those that have none begin now."""
    if not stored:
        return {}
    old = stored.get("label_sources") or [(stored.get("labels"), NEVER)]  # format 1 had only one
    return {
        **stored,
        "label_sources": [(None, watermark) if place is None else old[place] for place in places],
    }


def _silence(config: TaskConfig, section: StreamSection) -> tuple[int, int]:
    """The least and the most that `max_silence` may be; between them, it follows the stream's pace."""
    if section.max_silence:
        return section.max_silence, section.max_silence
    if section is config.predictions:
        return HOUR, _NIGHTLY
    if config.join.unlabelled == "ignore":
        return _NIGHTLY, _NIGHTLY
    return min(HOUR, max(config.join.wait, SECOND)), _NIGHTLY
