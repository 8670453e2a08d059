"""Where the ids are, and whether they match across the two streams."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from monitor.config.streams import IdPath, id_paths
from monitor.decode.values import show
from monitor.doctor.fields import absence, likeness, nothing_like
from monitor.doctor.findings import Draft, Finding, Level, roughly
from monitor.doctor.sampling import Extent, Overlap, count
from monitor.doctor.survey import Survey
from monitor.engine.join.mismatch import (
    IdSpellings,
    SharedIds,
    decimal_advice,
    describe_pair,
    describe_strangers,
    shared,
    stem,
)
from monitor.events import Stream
from monitor.units import MINUTE

_NEVER_MATCH = "Ids never match"
_ENOUGH = 20  # matches expected, before none is evidence
_ADVICE = (
    "Point `predictions.fields.id` and `labels.fields.id` at a field, "
    "`key:` or `header:NAME` that both sides spell alike, or have the producers write one."
)


class IdPaths(NamedTuple):
    """The ids that a path in the predictions and a path in the labels have in common."""

    paths: tuple[IdPath, IdPath]
    ids: SharedIds


def row_finder(
    predictions: Survey, ours: Sequence[IdPath], theirs: Sequence[IdPath]
) -> Callable[[Survey], list[int]]:
    """Finds the labels that could be about these predictions, under any of the paths."""
    known = {stem(text) for path in ours for text in predictions.ids(path) if text}

    def find(labels: Survey) -> list[int]:
        rows = labels.positions
        columns = (zip(rows, labels.ids(path), strict=True) for path in theirs)
        return sorted({row for column in columns for row, text in column if stem(text) in known})

    return find


def matches(
    predictions: Survey, labels: Survey, ours: Sequence[IdPath], theirs: Sequence[IdPath]
) -> list[IdPaths]:
    left = {path: _spellings(predictions, path) for path in ours}
    right = {path: _spellings(labels, path) for path in theirs}
    pairs = ((paths, shared(left[paths[0]], right[paths[1]])) for paths in product(ours, theirs))
    return [IdPaths(paths, ids) for paths, ids in pairs if ids]


def _forms(ids: list[str]) -> Counter[str]:
    """Kinds of id that cannot be one another, such as numbers and UUIDs."""
    return Counter("number" if text.isdecimal() else re.sub(r"[^\W_]+", "x", text) for text in ids if text)


def _spellings(survey: Survey, path: IdPath) -> IdSpellings:
    return IdSpellings.of(list(filter(None, survey.ids(path))))


def best_match(draft: Draft, found: list[IdPaths]) -> IdPaths | None:
    """The configured pair stands unless another shares far more ids: numbers overlap by chance."""
    configured = tuple(draft.id_path(stream) for stream in Stream)

    def worth(match: IdPaths) -> float:
        kept = sum(path == own for path, own in zip(match.paths, configured, strict=True))
        return max(match.ids.exact, match.ids.loose / 3) * (1 + kept / 4)

    return max(found, key=worth, default=None)


def place_ids(
    draft: Draft,
    surveys: Mapping[Stream, Survey],
    candidates: Mapping[Stream, Sequence[IdPath]],
    best: IdPaths | None,
) -> Iterator[Finding]:
    for side, stream in enumerate(Stream):
        survey, key, path = surveys[stream], f"{stream}.fields.id", draft.id_path(stream)
        if not isinstance(path, str):
            absent = (part for part in path if survey and not survey.values(part))
            yield from (nothing_like(survey, key, absence(survey, stream, part)) for part in absent)
            continue
        present = bool(survey.values(path))
        if not survey or (best.paths[side] == path if best else present):
            continue
        if not candidates[stream]:
            yield nothing_like(survey, key, absence(survey, stream, path))
            continue
        seen = absence(survey, stream, path)
        if present:
            seen = f"`{path}`, such as {show(survey.values(path)[0])}, is not the id that the streams share."
        if best:
            seen += (
                f" {best.ids.loose:,} sampled ids are in both the predictions' `{best.paths[0]}` and the "
                f"labels' `{best.paths[1]}`, such as {show(best.ids.example[side])}."
            )
        else:
            guesses = [id_paths(one)[0] for one in candidates[stream]]
            seen += f" {likeness(survey, guesses)} No match confirms it."
        title = f"{'Ids are in another field' if present else 'Field not found'}: {key}"
        proposed = best.paths[side] if best else candidates[stream][0]
        yield Finding(Level.FAULT, title, seen, draft.edit({key: proposed}))


def check_spelling(best: IdPaths) -> Iterator[Finding]:
    if (ids := best.ids).misspelled:
        seen = (
            f"{ids.exact:,} sampled ids match as written, and {ids.loose:,} would but for their spelling. "
            + describe_pair(*ids.example)
        )
        yield Finding(Level.FAULT, "Some ids never match" if ids.exact else _NEVER_MATCH, seen, _ADVICE)


def explain_no_match(
    draft: Draft, surveys: Mapping[Stream, Survey], extents: Mapping[Stream, Extent], overlap: Overlap
) -> Finding:
    ours, theirs = ([text for text in surveys[s].ids(draft.id_path(s)) if text] or [""] for s in Stream)
    sampled = count(overlap.predictions)
    seen = (
        f"None of {overlap.labels_read:,} label records has the id of one of {sampled:,} sampled prediction "
        f"records. {describe_strangers(ours[0], theirs[0])}"
    )
    advice = decimal_advice(ours, theirs)
    if advice:
        return Finding(Level.FAULT, _NEVER_MATCH, seen, advice)
    if min(len(ours), len(theirs)) >= _ENOUGH and not _forms(ours).keys() & _forms(theirs).keys():
        return Finding(Level.FAULT, _NEVER_MATCH, f"{seen} The two are never of one form.", _ADVICE)

    predictions, labels = extents[Stream.PREDICTIONS], extents[Stream.LABELS]
    history, wait = predictions.newest - predictions.oldest, draft.config.join.wait
    label_share = min(1, len(theirs) / max(count(labels.latest), 1))  # `where` may leave out most of a topic
    if not overlap.labels_whole:
        doubt = "There are too many labels to read them all, and the right ones may be among the rest."
    elif overlap.labels_read * label_share * sampled < _ENOUGH * max(overlap.predictions_in_span, 1):
        doubt = "So few could miss each other by chance."
    elif history < wait and (predictions.trimmed or labels.oldest < predictions.oldest - history - MINUTE):
        doubt = f"Predictions go back only {roughly(history)}, and these labels may be about earlier ones."
    else:
        return Finding(
            Level.FAULT, _NEVER_MATCH, f"{seen} Every label since those predictions was read.", _ADVICE
        )
    advice = "Run this again later, or start the service and see whether outcomes appear."
    return Finding(
        Level.UNSURE, "The sample is too small to tell whether ids match", f"{seen} {doubt}", advice
    )
