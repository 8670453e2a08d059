"""Where the label is, when it is not where the config says, or whether the records need none."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import sqrt
from typing import Any

from monitor.decode.scores import read_scores
from monitor.doctor.fields import (
    absence,
    is_found,
    is_time,
    likely_paths,
    likeness,
    name_fit,
    nothing_like,
    taken_paths,
)
from monitor.doctor.findings import Draft, Finding, Level, tally
from monitor.doctor.survey import Survey
from monitor.events import Stream

_KEY = "labels.fields.label"
_TITLE = f"Field not found: {_KEY}"
_ENOUGH = 20  # labels with their predictions
_RELATED = 0.3  # Cramér's V
_NEARLY_ALL = 0.95
_MOST_LISTED = 8


def check_label_field(draft: Draft, survey: Survey, joined: Mapping[Stream, Survey]) -> Iterator[Finding]:
    if not survey or is_found(draft, Stream.LABELS, survey, "label"):
        return
    config, seen = draft.config, absence(survey, Stream.LABELS, draft.labels.fields.label)
    paths = [] if config.multilabel else _likeliest(draft, survey, joined)  # a survey finds only scalars
    if paths:
        yield Finding(Level.FAULT, _TITLE, f"{seen} {likeness(survey, paths)}", draft.edit({_KEY: paths[0]}))
    elif draft.given(_KEY) or draft.paired or not config.label_space.binary:
        yield nothing_like(survey, _KEY, seen)
    elif unread := _possible_labels(draft, survey, joined):
        held = "; ".join(f"`{path}`, with {tally(survey.texts(path), 3)}" for path in unread[:_MOST_LISTED])
        advice = (
            f"Set `{_KEY}` to the field with the true class. If there is none, and each record reports "
            f"a positive, set `labels.value: {config.positive[0]}`. Then run this again."
        )
        yield Finding(Level.FAULT, _TITLE, f"{seen} It may be in: {held}.", advice)
    else:
        advice = draft.edit({"labels.value": config.positive[0]})
        advice += f" That is a guess that each record reports a positive. If not, set `{_KEY}` in its place."
        yield nothing_like(survey, _KEY, seen)._replace(advice=advice)


def _possible_labels(draft: Draft, survey: Survey, joined: Mapping[Stream, Survey]) -> list[str]:
    """The unread fields that could hold a class, which ids and times cannot."""
    answers = list(filter(None, _answers(draft, joined)))
    flagged = sum(draft.config.label_space.index(answer) == 1 for answer in answers)
    taken = {*taken_paths(draft, Stream.LABELS), *draft.labels.where}
    possible = []
    for path in survey.all_paths:
        values = survey.values(path)
        distinct = len(set(values))
        if path in taken or not 0 < distinct <= max(2, _NEARLY_ALL * len(values)) or is_time(values):
            continue
        # Where positives are rare, every sampled label may be the same negative.
        is_constant = distinct == 1 and len(values) == len(survey)
        if not is_constant or 2 * flagged <= len(answers):
            possible.append(path)
    return possible


def _likeliest(draft: Draft, survey: Survey, joined: Mapping[Stream, Survey]) -> list[str]:
    """By name, or else by how the values go with what was predicted. Best first."""
    paths = likely_paths(survey, "label", taken_paths(draft, Stream.LABELS))
    if any(name_fit(path, "label") for path in paths):
        return paths
    predictions, labels = joined[Stream.PREDICTIONS], joined[Stream.LABELS]
    # What both streams carry describes the case, as a country does.
    described = set(predictions.paths) - {draft.config.predictions.fields.prediction}
    paths = [path for path in paths if path not in described]
    answers = _answers(draft, joined)
    if len(answers) - answers.count(None) < _ENOUGH:
        return [path for path in paths if len(survey.texts(path)) == 2]
    strength = {path: _association(labels.column(path), answers) for path in paths}
    return sorted((path for path in paths if strength[path] >= _RELATED), key=lambda path: -strength[path])


def _answers(draft: Draft, joined: Mapping[Stream, Survey]) -> list[str | None]:
    """For each label, the class that was served, or else the one that a threshold of 0.5 gives."""
    predictions, config = joined[Stream.PREDICTIONS], draft.config
    fields, classes = config.predictions.fields, (config.negative[0], config.positive[0])
    scores, missing = read_scores(predictions.column(fields.score), len(predictions))
    rows = zip(
        predictions.ids(fields.id), predictions.column(fields.prediction), scores, missing, strict=True
    )
    by_id = {
        id: classes[bool(score >= 0.5)] if served is None else str(served)
        for id, served, score, unscored in rows
        if id and (served is not None or not unscored)
    }
    return [by_id.get(id) for id in joined[Stream.LABELS].ids(draft.labels.fields.id)]


def _association(values: Sequence[Any], answers: Sequence[str | None]) -> float:
    """Cramér's V, less what chance gives. 0 for a perfect match, which is a copy of the prediction."""
    pairs = [(str(v), a) for v, a in zip(values, answers, strict=True) if v is not None and a is not None]
    rows, columns = Counter(value for value, _ in pairs), Counter(answer for _, answer in pairs)
    most = min(len(rows), len(columns)) - 1
    if most < 1:
        return 0
    phi_squared = sum(n * n / (rows[v] * columns[a]) for (v, a), n in Counter(pairs).items()) - 1
    if phi_squared > most - 1e-9:
        return 0
    chance = (len(rows) - 1) * (len(columns) - 1) / (len(pairs) - 1)
    return sqrt(max(0, phi_squared - chance) / most)
