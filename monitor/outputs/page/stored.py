"""Counts step by step, which a file holds so that any period can be picked with no server to ask."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from monitor.engine.counts import keys
from monitor.engine.counts.history import History, Period
from monitor.engine.counts.keys import WITH_OUTCOMES, Kind
from monitor.engine.counts.tally import NO_DELTAS, Deltas, gathered
from monitor.engine.counts.weights import weighted_deltas
from monitor.engine.snapshot import Snapshot
from monitor.events import Floats, Ints, Mask
from monitor.outputs.page.model import ModelPage, StoredCounts, StoredSteps
from monitor.outputs.page.views import slots_with_maturity
from monitor.outputs.report.periods import step_starts
from monitor.scores import NO_SCORE
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER

MAX_STEPS = 400
_MIN_STEPS = 12  # segments are left out rather than go under this
_PIECE = 1 << 18
# Each divides the next, so that counts by one can be summed to the next.
_LENGTHS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY, 364 * DAY)


def add_stored_counts(snapshot: Snapshot, pages: Sequence[ModelPage], max_counts: int) -> StoredSteps | None:
    """By the finest step that fits the limits; None if there are no times, or no step fits."""
    history = snapshot.history
    if history is None or snapshot.watermark == NEVER or not pages:
        return None
    period = history.covered(NEVER, FOREVER)
    span = period.stop - period.start
    lengths = [n for n in _LENGTHS if span <= n * MAX_STEPS and history.step_for(period, n) == n]
    fine = lengths[:1] + [length for length in lengths[1:] if span >= length * _MIN_STEPS]
    places = {(page.model, page.version): place for place, page in enumerate(pages)}
    wanted = _shown_classes(snapshot, pages)
    for segmented, allowed in ((True, fine), (False, lengths)):
        owners = np.full(max(snapshot.series) + 2, -1)
        for number, series in snapshot.series.items():
            if segmented or not series.key.segment:
                owners[number] = places.get(series.key[:2], -1)
        if not allowed:
            continue
        found = _fitted(_outcomes(history, period, allowed[0], owners, wanted), allowed, max_counts)
        if found:
            length, counts = found
            edges = np.append(step_starts(period, length), period.stop)
            for place, page in enumerate(pages):
                own = counts[owners[keys.series(counts.key)] == place]
                page.stored = list(_by_group(snapshot, page, own, edges // length * length))
            return StoredSteps(
                length, slots_with_maturity(snapshot, edges[:-1], period.stop), period.stop, segmented
            )
    return None


def _shown_classes(snapshot: Snapshot, pages: Sequence[ModelPage]) -> Mask:
    """By page and class, whether any class of its group is shown."""
    space = snapshot.config.label_space
    groups = np.arange(len(space.names)) >> space.group_bits
    return np.array([np.isin(groups, groups[np.isin(space.names, page.classes)]) for page in pages])


def _outcomes(history: History, period: Period, step: int, owners: Ints, wanted: Mask) -> Iterator[Deltas]:
    pieces = chain(history.counts.query(*period, step), history.scores.query(*period, step))
    for piece in gathered(pieces, _PIECE):
        piece = piece[owners.take(keys.series(piece.key), mode="clip") >= 0].only(*WITH_OUTCOMES)
        yield piece[wanted[owners[keys.series(piece.key)], keys.predicted(piece.key)]]


def _fitted(pieces: Iterator[Deltas], lengths: Sequence[int], max_counts: int) -> tuple[int, Deltas] | None:
    """The step grows as the counts come in, so that no more than the limit is ever held."""
    counts = NO_DELTAS
    for piece in pieces:
        counts = Deltas.concat([counts, piece]).netted(lengths[0])
        while len(counts) > max_counts:
            lengths = lengths[1:]
            if not lengths:
                return None
            counts = counts.netted(lengths[0])
    return lengths[0], counts


def _by_group(snapshot: Snapshot, page: ModelPage, counts: Deltas, edges: Ints) -> Iterator[StoredCounts]:
    space = snapshot.config.label_space
    groups = keys.predicted(counts.key) >> space.group_bits
    for classes in [[name] for name in page.classes] if space.paired else [page.classes]:
        own = counts[groups == space.names.index(classes[0]) >> space.group_bits]
        yield _stored(snapshot, classes, own, edges)


def _stored(snapshot: Snapshot, classes: Sequence[str], counts: Deltas, edges: Ints) -> StoredCounts:
    shown = {name: place for place, name in enumerate(classes)}
    place = [shown.get(name, len(shown)) for name in snapshot.config.label_space.names]
    outcomes = counts.only(Kind.OUTCOME)
    distinct, cell_of = np.unique(outcomes.key, return_inverse=True)
    parts = (part(distinct).tolist() for part in (keys.series, keys.predicted, keys.truth, keys.score_bin))
    cells = [
        (snapshot.series[number].key.segment, place[predicted], place[truth], score_bin)
        for number, predicted, truth, score_bin in zip(*parts, strict=True)
    ]
    columns = [cell_of, outcomes.count]
    if snapshot.weighted:
        unbinned = counts[keys.score_bin(counts.key) == NO_SCORE]  # only these cells have bounds
        columns += [
            _beside(outcomes, weighted_deltas(counts)),
            _beside(outcomes, weighted_deltas(unbinned, 2)),
        ]
    rows = np.stack(columns, axis=1, dtype=object)
    cuts = [*outcomes.time.searchsorted(edges[:-1]).tolist(), len(outcomes)]
    return StoredCounts(cells, [rows[first:past].ravel().tolist() for first, past in pairwise(cuts)])


def _beside(outcomes: Deltas, sums: Deltas) -> Floats:
    """For each row of the outcomes, the total of the sums that have its time and key."""
    both = Deltas.concat([outcomes, sums])
    _, groups = np.unique(np.stack([both.time, both.key], axis=1), axis=0, return_inverse=True)
    own, theirs = np.split(groups.ravel(), [len(outcomes)])
    totals: Floats = np.bincount(theirs, sums.count, len(both))[own].clip(0)
    return totals
