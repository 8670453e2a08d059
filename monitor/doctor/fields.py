"""Fields that are not where the config says, and their likely paths, by name and by shape of value."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from monitor.config.streams import IdPath
from monitor.decode.categories import ClassSetReader
from monitor.decode.columns import as_coded
from monitor.decode.scores import is_vector, read_scores
from monitor.decode.times import TimeReader
from monitor.decode.values import show
from monitor.doctor.findings import Draft, Finding, Level, share
from monitor.doctor.survey import Survey
from monitor.events import Stream
from monitor.units import DAY, wall_clock

_FIELDS = {
    Stream.PREDICTIONS: ("time", "score", "prediction", "version", "model"),
    Stream.LABELS: ("time", "label"),
}
_ANSWERS = ("score", "prediction")  # a prediction needs one of these
_CLASS_FIELDS = ("label", *_ANSWERS)
MOST_CLASSES = 200
_ID_CANDIDATES = 5

# The likeliest words come first.
_WORDS = {
    "id": "id uuid guid requestid key ref reference",
    "time": "timestamp time ts at date datetime created",
    "prediction": "prediction predicted pred predictions verdict decision class label category output result",
    "score": "score probability proba prob probabilities probs scores confidence risk p predictions",
    "model": "model modelid classifier",
    "version": "version revision",
    "label": "label truth actual target outcome y class verdict category is result feedback",
}
# Any field may look like these, so only its name can tell.
_NEED_A_NAME = ("prediction", "model", "version")


def check_fields(draft: Draft, stream: Stream, survey: Survey) -> Iterator[Finding]:
    """All but the id and the label, which the other stream helps to find."""
    if (weight := draft.section(stream).fields.weight) and not survey.values(weight):
        yield nothing_like(survey, f"{stream}.fields.weight", absence(survey, stream, weight))
    # Judged before any edit, since it is about the config as given.
    has_answer = stream is Stream.PREDICTIONS and any(is_found(draft, stream, survey, f) for f in _ANSWERS)
    for field in _FIELDS[stream]:
        shares_time = draft.paired and stream is Stream.LABELS and field == "time"
        if field != "label" and not shares_time and not is_found(draft, stream, survey, field):
            needed = field in _ANSWERS and not has_answer
            yield from _look_for(draft, stream, survey, field, needed=needed)


def is_found(draft: Draft, stream: Stream, survey: Survey, field: str) -> bool:
    path = draft.path(stream, field)
    if field == "label" and draft.labels.value is not None:
        return True
    if field == "label" and any(isinstance(one, list) for one in survey.column(path)):
        return True  # one-hot, which is the decoder's to check
    if draft.config.multilabel and field in _CLASS_FIELDS and any(map(is_vector, survey.column(path))):
        return True
    if field in _ANSWERS:
        if _holds_probabilities(draft, survey):
            return True
        if probabilities := draft.config.predictions.fields.probabilities:
            return any(survey.column(probabilities))
    return bool(survey.values(path))


def _look_for(draft: Draft, stream: Stream, survey: Survey, field: str, *, needed: bool) -> Iterator[Finding]:
    """Proposes a path for a field that is missing, or says what its absence means."""
    config, key = draft.config, f"{stream}.fields.{field}"
    title, seen = f"Field not found: {key}", absence(survey, stream, draft.path(stream, field))
    given = draft.given(key)
    lacks_class_only = field == "prediction" and is_found(draft, stream, survey, "score")
    paths = likely_paths(survey, field, taken_paths(draft, stream))
    if config.multilabel and field in _CLASS_FIELDS:
        paths = []  # a survey finds only scalars
    if lacks_class_only and config.label_space.binary:
        paths = [path for path in paths if is_plainly_served(survey, path)]

    if paths:
        if field == "score" and (whole := probabilities_at(survey, paths[0])):
            advice = draft.edit({key: None, "predictions.fields.probabilities": whole})
        else:
            advice = draft.edit({key: paths[0]})
        level = Level.FAULT if needed or given else Level.NOTE
        yield Finding(level, title, f"{seen} {likeness(survey, paths)}", advice)
    elif given or (field == "prediction" and not lacks_class_only):
        yield nothing_like(survey, key, seen)
    elif field == "time":
        yield Finding(Level.NOTE, title, f"{seen} The Kafka record's time is used.")


def _holds_probabilities(draft: Draft, survey: Survey) -> bool:
    """Whether the `score` field has one for each class."""
    column = as_coded(survey.column(draft.path(Stream.PREDICTIONS, "score")), len(survey))
    return bool(ClassSetReader(draft.config, scores_only=True).read(column).given.any())


def absence(survey: Survey, stream: Stream, path: str) -> str:
    return f"`{path}` holds a value in {share(0, len(survey))} sampled {stream}."


def likeness(survey: Survey, paths: list[str]) -> str:
    values = survey.values(paths[0])
    others = f" Other candidates: {_listed(paths[1:4])}." if paths[1:] else ""
    return f"`{paths[0]}` looks like it, with a value in {len(values):,}, such as {show(values[0])}.{others}"


def nothing_like(survey: Survey, key: str, seen: str) -> Finding:
    fields = f"Nothing looks like it among {_listed(survey.paths[:20]) or 'the fields'}."
    return Finding(Level.FAULT, f"Field not found: {key}", f"{seen} {fields}", f"Set `{key}` to its path.")


def taken_paths(draft: Draft, stream: Stream) -> set[str]:
    streams = list(Stream) if draft.paired else [stream]
    ids = {path for one in streams for path in draft.section(one).fields.id_paths}
    return ids | {draft.path(one, field) for one in streams for field in _FIELDS[one]}


def _listed(paths: list[str]) -> str:
    return ", ".join(f"`{path}`" for path in paths)


def likely_paths(survey: Survey, field: str, taken: Collection[str]) -> list[str]:
    """Best first."""
    paths = [path for path in survey.paths if path not in taken and _SHAPES[field](survey.values(path))]
    # Of two class probabilities, the second is the positive's.
    paths.sort(key=lambda path: (-name_fit(path, field), not path.endswith(".1")))
    named = [path for path in paths if name_fit(path, field)]
    return named if field in _NEED_A_NAME else named or paths


def id_candidates(survey: Survey, configured: IdPath) -> Sequence[IdPath]:
    """The parts of an id are never guessed."""
    if not isinstance(configured, str):
        return [configured] if all(map(survey.values, configured)) else []
    paths = [path for path in survey.paths if path != configured and _is_id(survey.values(path), path)]
    paths.sort(key=lambda path: (-bool(name_fit(path, "id")), -len(survey.texts(path))))
    return ([configured] if survey.values(configured) else []) + paths[:_ID_CANDIDATES]


def probabilities_at(survey: Survey, path: str) -> str | None:
    """The list or map that a score is part of, where that holds one for each class and is not just a pair."""
    parent = path.rpartition(".")[0]
    for whole in survey.column(parent)[:20] if parent else [None]:
        parts = list(whole.values()) if isinstance(whole, dict) else whole
        if not isinstance(parts, list) or len(parts) < (2 if isinstance(whole, dict) else 3):
            return None
        if not abs(read_scores(parts, len(parts))[0].sum() - 1) < 0.02:
            return None
    return parent


def is_plainly_served(survey: Survey, path: str) -> bool:
    """A predicted class overrules the score, so beside a score its name must fit well."""
    return name_fit(path, "prediction") >= name_fit("label", "prediction") and len(survey.texts(path)) > 1


def name_fit(path: str, field: str) -> float:
    """From 0 to 2. A word in the path's last name counts for more than one further up."""
    names = [words_in(step) for step in re.split("[.:]", path) if step and not step.isdecimal()] or [[]]
    if field == "model" and "version" in names[-1]:
        return 0
    words = _WORDS[field].split()
    for bonus, found in ((1, names[-1]), (0, [word for name in names for word in name])):
        for rank, word in enumerate(words):
            if word in found and (bonus or field not in ("model", "version")):
                return bonus + 1 - rank / len(words)
    return 0


def words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_time(values: list[Any]) -> bool:
    times, _ = TimeReader().read(values)
    now = wall_clock()
    return bool(np.mean((times > now - 3650 * DAY) & (times < now + DAY)) > 0.9)


def _is_score(values: list[Any]) -> bool:
    scores, missing = read_scores(values, len(values))
    scores = scores if missing.all() else scores[~missing]
    return bool(np.mean((scores >= 0) & (scores <= 1)) > 0.9 and np.any((scores > 0) & (scores < 1)))


def is_category(values: list[Any]) -> bool:
    return len(set(values)) <= min(MOST_CLASSES, max(2, len(values) // 3)) and not _is_score(values)


def _is_id(values: list[Any], path: str) -> bool:
    # Shadow models and corrections repeat an id. A number may be an id and also read as a time.
    distinct = len(set(values)) > max(len(values) / 10, min(2, len(values) - 1))
    return distinct and not _is_score(values) and (name_fit(path, "id") > 1 or not is_time(values))


_SHAPES: dict[str, Callable[[list[Any]], bool]] = {
    "time": is_time,
    "score": _is_score,
    "prediction": is_category,
    "label": is_category,
    "model": is_category,
    "version": lambda values: len(set(values)) <= MOST_CLASSES,
}
