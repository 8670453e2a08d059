"""Whether the data contradict `score_is: probability`, by showing a confidence in the predicted class."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from monitor.config.classes import canonical
from monitor.config.model import TaskConfig
from monitor.config.streams import alternatives
from monitor.events import Events, Floats, Ints, Predictions

SCORE_IS_CONFIDENCE = "score_is_confidence"
ENOUGH_ROWS = 50  # to judge a stream that goes on
_MAX_ROWS = 2000
_MAX_PATHS = 200
_MAX_DEPTH = 8
_MAX_LEAF_LENGTH = 200  # characters; the sample keeps no documents
_LOWEST_CONFIDENCE = 0.5

# How often a negative must score as high as a positive. Under a threshold it never does, but under
# true labels it does now and then, and an unused column may hold those.
_SERVED_OVERLAP, _UNUSED_OVERLAP = 0.1, 0.25
_TRUTH = re.compile(r"true|truth|actual|gold|target|expected|outcome|correct|human|review")
# Any flag holds 1 and 0, so for those classes only its name can tell.
PREDICTED_NAME = re.compile(r"pred|label|class|decision|verdict|output|result|sentiment|hat$")


class Confidence(NamedTuple):
    path: str  # of the predicted class
    seen: str

    @property
    def message(self) -> str:
        return (
            f"{self.seen} If so, give --prediction {self.path} --score-is confidence, or set "
            f"`predictions.fields.prediction: {self.path}` and `predictions.score_is: confidence`."
        )


def _applies(config: TaskConfig) -> bool:
    stream = config.predictions
    return config.label_space.binary and stream.score_is == "probability" and not stream.fields.probabilities


def find_confidence(
    config: TaskConfig, scores: Floats, columns: Mapping[str, Sequence[Any]], *, paired: bool
) -> Confidence | None:
    """`columns` has the rows' values by path. With `paired`, the label's field is among them."""
    if not _applies(config) or (scores < _LOWEST_CONFIDENCE).any():
        return None
    fields, scored = config.predictions.fields, scores >= 0
    served = _sides(config, columns.get(fields.prediction, ()))
    paths = [fields.prediction] if (served >= 0).any() else _unused(config, list(columns), paired)
    for path in paths:
        sides = _sides(config, columns[path])[scored]
        negative, positive = (np.sort(scores[scored][sides == side]) for side in (0, 1))
        if not (len(negative) and len(positive)) or np.mean(sides >= 0) < 0.9:
            continue
        overlap = positive.searchsorted(negative, side="right").mean() / len(positive)
        if overlap >= (_SERVED_OVERLAP if path == fields.prediction else _UNUSED_OVERLAP):
            unused = path != fields.prediction
            return Confidence(
                path,
                f"`{fields.score}` looks like the confidence in the class in `{path}`: it is 0.5 or more for "
                "both classes. It is read as the positive class's probability, "
                + (f"and `{path}` is unused, so the counts" if unused else "so the curves and ROC AUC")
                + " would be wrong.",
            )
    return None


def _sides(config: TaskConfig, values: Sequence[Any]) -> Ints:
    """Each value's class, or -1."""
    texts = [str(value) if isinstance(value, str | int | float) else "" for value in values]
    indexes = {text: config.label_space.index(text) for text in set(texts)}
    return np.array([-1 if indexes[text] is None else indexes[text] for text in texts], np.int64)


def _unused(config: TaskConfig, paths: list[str], paired: bool) -> list[str]:
    """The paths that may hold a predicted class, the likeliest first."""
    used = [*(path for _, path in config.predictions.fields.paths()), *config.segments]
    used += [source.fields.label for source in config.label_sources if paired]
    taken = {_folded(part) for path in used for part in alternatives(path)}
    free = [path for path in paths if _folded(path) not in taken and not _TRUTH.search(path.lower())]
    named = [path for path in free if PREDICTED_NAME.search(path.lower())]
    are_flags = any(canonical(name) in ("1", "yes", "y") for name in (*config.positive, *config.negative))
    return named if are_flags else list(dict.fromkeys(named + free))


def _folded(path: str) -> str:
    return re.sub(r"[\W_]", "", path).casefold()


class ConfidenceCheck:
    """Samples whole records while no score is under 0.5. The first that is ends the check, and its cost."""

    def __init__(self, config: TaskConfig, *, paired: bool) -> None:
        self._config, self._paired = config, paired
        self._open = _applies(config)
        self._scores: list[float] = []
        self._classes: list[int] = []
        self._records: list[dict[str, Any]] = []
        self._next_look = 0

    def see(self, read: Sequence[Events], records_at: Callable[[Ints], Sequence[Any]]) -> None:
        """`records_at` gives the parsed record at each of some places, or None where it cannot."""
        events = read[0] if read else None
        if not (self._open and isinstance(events, Predictions)):
            return
        self._open = not (events.score < _LOWEST_CONFIDENCE).any()
        rows = np.flatnonzero(events.score >= 0)
        room = _MAX_ROWS - len(self._scores)
        if not (self._open and room and len(rows)):
            return
        rows = rows[:: len(rows) // room + 1]
        self._scores += events.score[rows].tolist()
        self._classes += events.value[rows].tolist()
        places, own = np.unique(events.place[rows], return_inverse=True)  # a message's items share its place
        leaves = [dict(islice(_leaves(record, "", 0), _MAX_PATHS)) for record in records_at(places)]
        self._records += [leaves[number] for number in own.tolist()]

    def warning(self, least_rows: int = 0) -> str | None:
        """Given once at most. The sample is judged anew each time that it has doubled."""
        config, size = self._config, len(self._scores)
        if not self._open or size < max(least_rows, self._next_look):
            return None
        scores, served = np.array(self._scores), config.predictions.fields.prediction
        paths = dict.fromkeys(path for record in self._records for path in record)
        columns = {path: [one.get(path) for one in self._records] for path in islice(paths, _MAX_PATHS)}
        # Whatever its path, a class that the score would not give was served.
        if self._classes != (scores >= config.threshold_of(1)).tolist():
            columns[served] = [config.label_space.spellings[side][0] for side in self._classes]
        found = find_confidence(config, scores, columns, paired=self._paired)
        self._open = not found and size < _MAX_ROWS
        self._next_look = min(2 * size, _MAX_ROWS)
        return found.message if found else None


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        if depth >= _MAX_DEPTH:
            return
        steps = value.items() if isinstance(value, dict) else enumerate(value[:1])
        for step, inner in steps:
            yield from _leaves(inner, f"{path}.{step}" if path else str(step), depth + 1)
    elif len(path) + len(str(value)) <= _MAX_LEAF_LENGTH and path.isprintable():
        yield path, value
