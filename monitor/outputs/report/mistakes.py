"""The report's mistakes by id, and how many there are in all."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from monitor.engine.counts.store import ALL
from monitor.engine.join.examples import Example
from monitor.engine.metrics.confusion import Cells
from monitor.engine.snapshot import PERIOD, Snapshot
from monitor.errors import InputError
from monitor.outputs.report.model import MistakeCount, MistakeRecord
from monitor.scores import EDGES, NO_SCORE
from monitor.units import NEVER, format_time

Segment = Mapping[str, str]

_MADE_UP_ID = "\0"  # starts the id of a record that holds both sides and has none


def shown_id(id: str) -> str:
    return id.replace(_MADE_UP_ID, "row ", 1) if id.startswith(_MADE_UP_ID) else id


def parse_segment(text: str, fields: Sequence[str]) -> Segment:
    """As in `country=DE,plan=free`. A comma that no field follows is part of the value."""
    if not fields:
        raise InputError("segment: the config has no `segments`")
    names = "|".join(map(re.escape, fields))
    before, *parts = re.split(f"(?:^|,)({names})=", text)
    segment = dict(zip(parts[::2], parts[1::2], strict=True))
    if before or not segment or 2 * len(segment) < len(parts):
        raise InputError(
            f"segment: expected FIELD=VALUE, or several with commas between them and each field once, "
            f"but got {text[:80]!r}; the fields are {', '.join(fields)}"
        )
    return segment


class MistakeRows:
    """All the kept mistakes of the snapshot's period and of the segment. With neither, only the latest."""

    def __init__(self, snapshot: Snapshot, segment: Segment) -> None:
        self._snapshot, self._segment, self._names = snapshot, segment, snapshot.config.label_space.names
        found = (
            snapshot.sample.mistakes_of(snapshot.period) if snapshot.period or segment else snapshot.mistakes
        )
        self._listed: list[Example] = [each for each in found if self._is_wanted(each.series)]

    def records(self) -> Iterator[MistakeRecord]:
        for time, number, predicted, truth, score_bin, id in self._listed:
            model, version, _ = self._snapshot.series[number].key
            yield MistakeRecord(
                model,
                version,
                shown_id(id),
                time=None if self._snapshot.watermark == NEVER else format_time(time),
                predicted=self._names[predicted],
                actual=self._names[truth],
                score_at_least=None if score_bin == NO_SCORE else float(EDGES[score_bin - 1]),
                segment=self._segment_of(number),
            )

    def counts(self) -> Iterator[MistakeCount]:
        series, window = self._snapshot.series, PERIOD if self._snapshot.period else ALL
        listed = Counter((*series[each.series].key[:2], each.predicted) for each in self._listed)
        totals: Counter[tuple[str, str, int]] = Counter()
        cells = Cells.of(self._snapshot.windows[window].total.without_bins())
        wrong = cells.take(cells.predicted != cells.truth)
        columns = (column.tolist() for column in (wrong.series, wrong.predicted, wrong.outcomes))
        for number, predicted, outcomes in zip(*columns, strict=True):
            # A model's own series counts those of its segments again.
            if self._is_wanted(number) and bool(series[number].key.segment) == bool(self._segment):
                totals[*series[number].key[:2], predicted] += outcomes
        # A mistake may be known, and so listed, before its outcome has settled.
        for (model, version, predicted), total in sorted((totals | listed).items()):
            name = self._names[predicted]
            yield MistakeCount(model, version, window, name, listed[model, version, predicted], total)

    def _is_wanted(self, number: int) -> bool:
        return number in self._snapshot.series and self._segment.items() <= self._segment_of(number).items()

    def _segment_of(self, number: int) -> dict[str, str]:
        values = self._snapshot.series[number].key.segment
        return dict(zip(self._snapshot.config.segments, values, strict=False))
