"""Topics that several classifiers share: the field that tells them apart, and a forgotten `where`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from statistics import median
from typing import NamedTuple

from monitor.config import Config
from monitor.config.classes import canonical
from monitor.config.streams import LabelStream, PredictionStream
from monitor.decode.id_parts import IdForm
from monitor.doctor.contrast import Contrast, contrast
from monitor.doctor.fields import is_time, words_in
from monitor.doctor.findings import TOLERATED, Finding, Level, share, tally
from monitor.doctor.survey import Survey
from monitor.events import Records, Stream
from monitor.units import MINUTE

_TASK_FIELDS = {"task", "taskname", "mltask", "usecase", "usecasename"}
_LONGEST_NAME = 256
_ENOUGH = 10  # ids with labels that contradict each other
_NEARLY_ALL = 0.95
_MOST_LISTED = 8


class Side:
    """The sampled predictions, or one source's labels, as the config reads them."""

    def __init__(self, config: Config, source: int | None, batches: Sequence[Records]) -> None:
        self.source = source
        self.stream = Stream.PREDICTIONS if source is None else Stream.LABELS
        self.key = "predictions" if source is None else config.label_key(source)
        self.section: PredictionStream | LabelStream = (
            config.predictions if source is None else config.label_sources[source]
        )
        self.survey = Survey(batches, self.section, IdForm.of(config, self.section))
        fields = (path for key, path in self.section.fields.paths() if key != "model")
        self._taken = {*fields, *self.section.where, *config.segments}

    @cached_property
    def ids(self) -> list[str]:
        return self.survey.ids(self.section.fields.id)

    @cached_property
    def free(self) -> dict[str, Counter[str]]:
        """The values at each path that has few, and that the config has no other use for."""
        found = {path: self.survey.categories(path) for path in self.survey.paths if path not in self._taken}
        return {path: values for path, values in found.items() if 3 * len(values) <= values.total()}

    @property
    def model_path(self) -> str | None:
        return dict(self.section.fields.paths()).get("model")

    def named_field(self) -> str | None:
        return next(filter(_names_tasks, self.free), None)

    def keys_at(self, path: str) -> list[str | None]:
        """Each row's value, as `where` compares it."""
        return [None if value is None else canonical(str(value)) for value in self.survey.column(path)]

    def pairs_at(self, path: str, other: str) -> Iterator[tuple[str | None, str | None]]:
        return zip(self.keys_at(path), self.keys_at(other), strict=True)


class Filter(NamedTuple):
    """What a side's `where` lacks."""

    side: Side
    path: str
    values: Sequence[str]


class Division(NamedTuple):
    """How the records divide into tasks."""

    paths: dict[Side, str]  # a source of labels may have none
    tasks: Counter[str]  # with their sampled predictions

    def filters(self, task: str) -> list[Filter]:
        return [Filter(side, path, [task]) for side, path in self.paths.items()]


def find_division(predictions: Side, sources: Sequence[Side]) -> Division | Finding | None:
    """By a field that is named like `task`, under whose values one id has labels that differ, or whose
    values have their own classes. A finding, where the sample cannot tell such a field from a segment."""
    contrasts = []
    for path in sorted(predictions.free, key=lambda path: not _names_tasks(path)):
        tasks = Counter({v: n for v, n in predictions.free[path].items() if 0 < len(v) <= _LONGEST_NAME})
        if len(tasks) < 2:
            continue
        theirs = {side: own for side in sources if (own := _counterpart(side, path, list(tasks)))}
        division = Division({predictions: path} | theirs, tasks)
        if _names_tasks(path) or (
            any(_labels_differ(*pair) for pair in theirs.items()) and _scored_together(predictions, path)
        ):
            return division
        if theirs and _is_carried_over(predictions, path, theirs):
            contrasts.append((_contrast(predictions, path, theirs), division))

    def worth(candidate: tuple[Contrast, Division]) -> tuple[int, ...]:
        """The field that parts the most, with the fewest values."""
        found, division = candidate
        return found.is_certain, found.class_groups, found.model_groups, -len(division.tasks)

    possible = [candidate for candidate in contrasts if candidate[0].is_possible]
    if not possible:
        unknown = (division.paths[predictions] for found, division in contrasts if not found.model_groups)
        return _without_models([path for path in unknown if path != predictions.model_path])
    found, division = max(possible, key=worth)
    return (
        division if found.is_certain else _task_or_segment(division.paths[predictions], division.tasks, found)
    )


def _is_carried_over(predictions: Side, path: str, theirs: dict[Side, str]) -> bool:
    """Whether labels repeat their prediction's value. They would not repeat a predicted family of classes."""
    held, known = set(zip(predictions.ids, predictions.keys_at(path), strict=True)), set(predictions.ids)
    repeated = [
        (id, key) in held
        for side, own in theirs.items()
        for id, key in zip(side.ids, side.keys_at(own), strict=True)
        if id and key and id in known
    ]
    return repeated.count(False) <= TOLERATED * len(repeated)


def _contrast(predictions: Side, path: str, theirs: dict[Side, str]) -> Contrast:
    assert isinstance(predictions.section, PredictionStream)
    fields = predictions.section.fields
    labelled = (
        pair
        for side, own in theirs.items()
        if isinstance(side.section, LabelStream) and side.section.value is None
        for pair in side.pairs_at(own, side.section.fields.label)
    )
    models = () if path == fields.model else predictions.pairs_at(path, fields.model)
    return contrast(labelled, predictions.pairs_at(path, fields.prediction), models)


def _task_or_segment(path: str, values: Counter[str], found: Contrast) -> Finding:
    differing = "models" if found.model_groups > 1 else "classes"
    seen = f"Both streams carry it, and its values have different {differing}: {tally(values)}."
    return Finding(Level.UNSURE, f"`{path}` may tell several tasks apart", seen, _how_to_choose(f"`{path}`"))


def _without_models(paths: list[str]) -> Finding | None:
    """With the same classes and no models, nothing tells a task from a country."""
    if not paths:
        return None
    listed = ", ".join(f"`{path}`" for path in paths[:_MOST_LISTED])
    seen = f"Both streams carry {listed}, and the predictions name no model."
    return Finding(Level.NOTE, "The topics are taken to hold one task", seen, _how_to_choose("the field"))


def _how_to_choose(field: str) -> str:
    return (
        f"The config below has one task. If the values of {field} stand for classifiers that answer "
        "different questions, list each under `tasks`, with a `where` on both streams, and run this again "
        f"with --task. If they are parts of one task's traffic, list {field} under `segments`."
    )


def unattributed_labels(division: Division, sources: Sequence[Side]) -> Iterator[Finding]:
    [(predictions, path), *_] = division.paths.items()
    for side in sources:
        if side in division.paths or not side.survey:
            continue
        seen = f"No field of the sampled {side.key} names a task, so every task reads them all."
        title = f"Labels do not say whose they are: {side.key}"
        advice = "Have their producer write the task, or give each task its own topic of labels."
        if _times_of_shared_ids(predictions, path):
            seen += " Several tasks score the same ids, and each would take the others' labels for its own."
            yield Finding(Level.FAULT, title, seen, advice)
        else:
            seen += " The tasks' ids differ, so the figures are right, but others' labels count as unmatched."
            yield Finding(Level.NOTE, title, seen, advice)


def forgotten_filters(name: str, predictions: Side, sources: Sequence[Side]) -> Iterator[Filter | Finding]:
    """What one side's `where` says and the other's should too. A finding, where the sample cannot tell."""
    wanted = {path: list(values) for path, values in predictions.section.where.items()}
    for found in _following(predictions, _wanted_by(sources), sources):
        yield found
        if isinstance(found, Filter):
            wanted[found.path] = list(found.values)
    for side in sources:
        following = list(_following(side, wanted, [predictions]))
        yield from following or _own_labels(name, predictions, side)


def describe(missing: Filter) -> tuple[str, str]:
    """The title and the evidence of its finding."""
    side, path, values = missing
    held, own = side.free[path], set(map(canonical, values))
    others = Counter({value: count for value, count in held.items() if canonical(value) not in own})
    seen = (
        f"{share(others.total(), held.total())} sampled {side.stream} have another `{path}`: {tally(others)}."
    )
    if side.stream is Stream.LABELS:
        seen += " They score this task's predictions where the ids are the same, and match none elsewhere."
    return f"`{side.key}.where` lets other tasks' {side.stream} in", seen


def _wanted_by(sources: Sequence[Side]) -> dict[str, list[str]]:
    wanted = defaultdict[str, list[str]](list)
    for side in sources:
        for path, values in side.section.where.items():
            wanted[path] += (value for value in values if value not in wanted[path])
    return wanted


def _following(
    side: Side, wanted: dict[str, list[str]], others: Sequence[Side]
) -> Iterator[Filter | Finding]:
    for theirs, values in wanted.items():
        path = _counterpart(side, theirs, values)
        if path is None or _keys(side.free[path]) <= _keys(values):
            continue
        missing = Filter(side, path, values)
        if _names_tasks(path) or _names_tasks(theirs) or _labels_differ(side, path):
            yield missing
        elif path == theirs and all(set(side.section.topic).isdisjoint(o.section.topic) for o in others):
            advice = (
                f"The other stream is filtered by `{path}`. If those are another task's, filter this one too."
            )
            yield Finding(Level.UNSURE, f"`{side.key}.where` may be missing", describe(missing)[1], advice)


def _own_labels(name: str, predictions: Side, side: Side) -> Iterator[Filter | Finding]:
    """For a shared topic of labels beside predictions that are all one task's."""
    path = side.named_field()
    if path is None or len(values := side.free[path]) < 2:
        return
    spellings = {canonical(value): value for value in values}
    ours = predictions.named_field()
    known = set(predictions.ids)
    matched = Counter(key for id, key in zip(side.ids, side.keys_at(path), strict=True) if id in known)
    by_ids = [key for key, count in matched.items() if key and count >= _NEARLY_ALL * matched.total()]
    for guess in (*(predictions.free[ours] if ours else ()), name, *by_ids):
        if canonical(guess) in spellings:
            yield Filter(side, path, [spellings[canonical(guess)]])
            return
    title, _ = describe(Filter(side, path, []))
    seen = f"The sampled labels have several values of `{path}`: {tally(values)}."
    yield Finding(Level.FAULT, title, seen, f"Set `{side.key}.where` to this task's `{path}`.")


def _counterpart(side: Side, theirs: str, values: Sequence[str]) -> str | None:
    """The path at which this side has what the other has at `theirs`."""
    wanted = _keys(values)

    def fits(path: str) -> bool:
        held = side.free[path]
        among = [count for value, count in held.items() if canonical(value) in wanted]
        if path == theirs or _names_tasks(path):
            return bool(among) or (path == theirs and _names_tasks(path))
        # One value in common is not enough: a label's `reason` may be `spam` too.
        is_alike = len(among) > 1 and sum(among) >= _NEARLY_ALL * len(side.survey)
        is_worded = any(not key.isdecimal() for key in wanted)
        return bool(among) and is_worded and (is_alike or _labels_differ(side, path))

    return min(
        filter(fits, side.free), key=lambda path: (path != theirs, not _names_tasks(path)), default=None
    )


def unmarked(side: Side, path: str) -> Iterator[Finding]:
    """Records that a proposed `where` would leave to no task."""
    lacking = len(side.survey) - side.free[path].total()
    if lacking > TOLERATED * len(side.survey):
        seen = f"{share(lacking, len(side.survey))} sampled {side.stream} have none, so no task reads them."
        advice = "Have their producer write it."
        yield Finding(Level.UNSURE, f"Some {side.key} lack `{path}`", seen, advice)


def _labels_differ(side: Side, path: str) -> bool:
    """Whether an id has one label for each value at the path, and these contradict each other."""
    if not isinstance(side.section, LabelStream) or is_time(list(side.free[path])):
        return False
    by_id = defaultdict[str, dict[str | None, str]](dict)
    rows = zip(side.ids, side.keys_at(path), side.keys_at(side.section.fields.label), strict=True)
    for id, key, label in rows:
        if id and label is not None:
            by_id[id][key] = label
    differing = sum(len(set(labels.values())) > 1 for labels in by_id.values())
    return differing >= max(_ENOUGH, TOLERATED * len(by_id))


def _scored_together(predictions: Side, path: str) -> bool:
    """Tasks score an id at about the same time, where the runs of one task are far apart."""
    spans = [max(times) - min(times) for times in _times_of_shared_ids(predictions, path)]
    return bool(spans) and median(spans) < MINUTE


def _times_of_shared_ids(predictions: Side, path: str) -> list[list[int]]:
    by_id = defaultdict[str, dict[str | None, int]](dict)
    for id, key, time in zip(
        predictions.ids, predictions.keys_at(path), predictions.survey.record_times, strict=True
    ):
        by_id[id].setdefault(key, time)
    return [list(times.values()) for id, times in by_id.items() if id and len(times) > 1]


def _names_tasks(path: str) -> bool:
    """True of paths such as `task`, `meta.task.name` and `header:x-use-case`."""
    words = words_in(path)
    return any("".join(words[-length:]) in _TASK_FIELDS for length in (1, 2, 3))


def _keys(values: Sequence[str] | Counter[str]) -> set[str]:
    return set(map(canonical, values))
