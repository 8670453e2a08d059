"""The report's views across classes, for one window: confusion, averages and the ranking of models."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import zip_longest
from operator import itemgetter
from typing import NamedTuple

from msgspec import UNSET

from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.counts.tally import Tally
from monitor.engine.counts.weights import weighted
from monitor.engine.metrics.confusion import (
    Cell,
    ClassFigures,
    Standing,
    averages,
    binary_standing,
    macro_standing,
    separated,
)
from monitor.engine.snapshot import Snapshot
from monitor.outputs.report.model import AverageFigures, Confusion, ConfusionCell, Rank, Report

MIN_TO_RANK = 30  # outcomes that F1 depends on


class _Entrant(NamedTuple):
    model: str
    version: str
    standing: Standing
    cells: list[Cell]
    enough: bool


def add_comparisons(
    report: Report, snapshot: Snapshot, window: str, counted: Mapping[int, ClassFigures]
) -> None:
    task, cells, field = snapshot.config.label_space, _cells(snapshot, snapshot.windows[window].total), []
    for number, model, version in snapshot.models(counted):
        classes = {index: counted[number][index] for index in counted[number] if task.has_figures(index)}
        if not task.binary:
            report.averages.extend(
                AverageFigures(model, version, window, kind, *mean)
                for kind, mean in averages(classes.values()).items()
            )
        if not task.paired:
            named = [
                ConfusionCell(task.names[p], task.names[truth], n, weight if snapshot.weighted else UNSET)
                for p, truth, n, weight, _ in cells[number]
            ]
            report.confusion.append(Confusion(model, version, window, named))
        if (
            standing := binary_standing(counted[number][1])
            if task.binary
            else macro_standing(classes, cells[number])
        ):
            decisive = sum(
                c.outcomes for c in cells[number] if not task.paired or (c.predicted | c.truth) & 1
            )
            field.append(_Entrant(model, version, standing, cells[number], enough=decisive >= MIN_TO_RANK))

    field.sort(key=lambda entrant: (not entrant.enough, -entrant.standing.f1))
    for rank, (entrant, below) in enumerate(zip_longest(field, field[1:]), 1):
        model, version, standing, own, enough = entrant
        outcomes = sum(cell.outcomes for cell in own if not cell.truth >> task.group_bits)
        accuracy, majority = _accuracies(own, task.group_bits)
        apart = below and separated(standing, below.standing)
        report.ranking.append(
            Rank(
                *(model, version, window, rank, standing.f1, standing[1:], apart),
                *(outcomes, accuracy, majority, enough),
            )
        )


def _accuracies(cells: list[Cell], group_bits: int) -> tuple[float, float]:
    """The model's, and that of always guessing the commonest class of each group."""
    by_truth: defaultdict[int, float] = defaultdict(float)
    for cell in cells:
        by_truth[cell.truth] += cell.weight
    commonest = {truth >> group_bits: weight for truth, weight in sorted(by_truth.items(), key=itemgetter(1))}
    right, total = sum(cell.weight for cell in cells if cell.predicted == cell.truth), sum(by_truth.values())
    return right / total, sum(commonest.values()) / total


def _cells(snapshot: Snapshot, tally: Tally) -> dict[int, list[Cell]]:
    tally = tally.without_bins()
    outcomes = tally.only(Kind.OUTCOME)
    sums = [weighted(tally, power) for power in (1, 2)] if snapshot.weighted else [outcomes] * 2
    columns = (
        *(part(outcomes.keys) for part in (keys.series, keys.predicted, keys.truth)),
        outcomes.counts,
        *(each.at(outcomes.keys) for each in sums),
    )
    cells = defaultdict(list)
    for number, *cell in zip(*(column.tolist() for column in columns), strict=True):
        cells[number].append(Cell(*cell))
    return cells
