"""Class values that the config does not know."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from statistics import fmean
from typing import Any

from monitor.config import Config
from monitor.config.classes import OTHER, canonical
from monitor.decode.confidence import find_confidence
from monitor.decode.scores import Ranking, as_float, parsed, read_scores, unwrapped
from monitor.decode.values import is_null
from monitor.doctor.fields import MOST_CLASSES
from monitor.doctor.findings import TOLERATED, Draft, Finding, Level, share, tally
from monitor.doctor.survey import Survey
from monitor.events import Stream

_NOT_CONFIGURED = "Class values not configured"
_UNLISTED = "Classes that are not listed"
_FIELDS = {Stream.PREDICTIONS: "prediction", Stream.LABELS: "label"}
_PLAIN = {"1": 1, "yes": 1, "y": 1, "positive": 1, "pos": 1, "0": 0, "no": 0, "n": 0, "negative": 0, "neg": 0}
_NEGATIVE = re.compile(r"(not?|non)[-_ ].*|-1|ham|legit(imate)?|ok|normal|benign|clean|genuine|safe|allow")
_POSITIVE = re.compile(r"spam|fraud(ulent)?|churn(ed)?|click(ed)?|chargeback|toxic|malicious|anomaly|block")


def check_classes(
    draft: Draft, latest: Mapping[Stream, Survey], joined: Mapping[Stream, Survey]
) -> Iterator[Finding]:
    if draft.config.multilabel:
        yield from _check_class_sets(draft, latest)
    else:
        yield from _check_values(draft, latest, joined)
    yield from _check_confidence(draft, latest[Stream.PREDICTIONS])


def _check_confidence(draft: Draft, survey: Survey) -> Iterator[Finding]:
    fields = draft.config.predictions.fields
    scores, _ = read_scores(survey.column(fields.score), len(survey))
    columns = {path: survey.column(path) for path in (*survey.paths, fields.prediction)}
    found = find_confidence(draft.config, scores, columns, paired=draft.paired)
    if found:
        advice = draft.edit(
            {"predictions.fields.prediction": found.path, "predictions.score_is": "confidence"}
        )
        yield Finding(Level.FAULT, "The score of the predictions is a confidence", found.seen, advice)


def _check_values(
    draft: Draft, latest: Mapping[Stream, Survey], joined: Mapping[Stream, Survey]
) -> Iterator[Finding]:
    config, space = draft.config, draft.config.label_space
    path = config.predictions.fields.probabilities
    probabilities = latest[Stream.PREDICTIONS].column(path) if path else []
    seen = {stream: _class_values(draft, stream, latest[stream]) for stream in Stream}
    if not seen[Stream.PREDICTIONS]:
        seen[Stream.PREDICTIONS].update(name for one in probabilities for name in _named(one, config))
    unknown = {s: Counter({v: n for v, n in seen[s].items() if space.index(v) is None}) for s in Stream}
    text = " ".join(
        f"{share(values.total(), seen[s].total())} {s} hold a value that is no class: {tally(values)}."
        for s, values in unknown.items()
        if values
    )
    counted = space.other is not None and config.unknown_classes == "count"
    few = all(unknown[s].total() <= TOLERATED * seen[s].total() for s in Stream)
    if counted and text:
        text += f" They count as `{OTHER}`, and have no figures of their own."
        if few or draft.given("unknown_classes"):
            yield Finding(Level.NOTE, _UNLISTED, text, "Add to `classes` any that should have figures.")
            return
    if few:
        return
    every = sum(seen.values(), Counter[str]())
    common = [
        [v for v, n in values.most_common() if n > TOLERATED * values.total()] for values in seen.values()
    ]
    if len(every) > MOST_CLASSES:
        advice = "These are too many to be classes. Check that the fields are the right ones."
    elif space.binary and _are_two_classes(common):
        advice = _propose_binary(draft, common, _mean_scores(draft, latest, joined))
    elif draft.given("positive"):
        advice = "Add each to `positive` or `negative`, or list `classes` in their place."
    else:
        advice = _propose_classes(draft, every)
        if any(one and not _named(one, config) for one in probabilities):
            advice += " Their order is a guess: it must be that of the probabilities."
    yield Finding(Level.FAULT, _NOT_CONFIGURED, text, advice)


def _class_values(draft: Draft, stream: Stream, survey: Survey) -> Counter[str]:
    """What a stream holds in its field for the class, without the values that mean it has none."""
    if stream is Stream.LABELS and draft.labels.value is not None:
        return Counter()
    ignored = set(map(canonical, draft.config.ignore_labels)) if stream is Stream.LABELS else set()
    held = survey.categories(draft.path(stream, _FIELDS[stream]))
    values = Counter({value: count for value, count in held.items() if canonical(value) not in ignored})
    # Beside classes that the config does not know, `none` may be one more.
    unknown = [value for value in values if draft.config.label_space.index(value) is None]
    if len(unknown) < len(values) and all(map(is_null, unknown)):
        for marker in unknown:
            del values[marker]
    return values


def _are_two_classes(vocabularies: list[list[str]]) -> bool:
    """Whether the streams share up to two words, or each has up to two of its own."""
    distinct = {canonical(value) for values in vocabularies for value in values}
    return max(map(len, vocabularies)) <= 2 and len(distinct) in (1, 2, sum(map(len, vocabularies)))


def _propose_classes(draft: Draft, values: Iterable[str]) -> str:
    space = draft.config.label_space
    new = {canonical(value): value for value in values if space.binary or space.index(value) is None}
    ordered = sorted(new.values(), key=lambda name: name.zfill(9) if name.isdecimal() else name)
    advice = draft.edit({"classes": [*draft.config.classes, *ordered], "negative": None})
    return advice + " Add any rare class that the sample missed."


def _check_class_sets(draft: Draft, latest: Mapping[Stream, Survey]) -> Iterator[Finding]:
    fields = draft.config.predictions.fields
    paths = {
        Stream.PREDICTIONS: (fields.prediction, fields.score, fields.probabilities),
        Stream.LABELS: (None if draft.labels.value else draft.labels.fields.label,),
    }
    for stream, survey in latest.items():
        sets = (one for path in paths[stream] if path for one in survey.column(path))
        names = (name for one in sets for name in _named(one, draft.config))
        unlisted = Counter(name for name in names if draft.config.label_space.index(name) is None)
        if unlisted:
            seen = f"Sampled {stream} name classes that have no figures: {tally(unlisted)}."
            yield Finding(Level.NOTE, f"{_UNLISTED}: {stream}", seen, "Add to `classes` any that should.")


def _named(value: Any, config: Config) -> list[str]:
    """The classes that a list or a map names."""
    with suppress(ValueError):
        found = unwrapped(parsed(value), len(config.label_space.listed))
        names = [name for name, _ in found] if isinstance(found, Ranking) else found
        if isinstance(names, list | dict):
            named = isinstance(found, Ranking | dict)
            return [n for n in names if isinstance(n, str) and (named or math.isnan(as_float(n)))]
    return []


def _propose_binary(draft: Draft, vocabularies: list[list[str]], scores: Mapping[str, float]) -> str:
    config = draft.config
    sides: list[list[str]] = [[], []]
    # Another source's `value` must stay a class, and what an earlier source needed must stay too.
    if draft.given("positive") or draft.given("negative") or len(config.label_sources) > 1:
        sides = [list(config.negative), list(config.positive)]
    merged = list({canonical(value): value for values in vocabularies for value in values}.values())
    guess = ""
    for values in [merged] if len(merged) <= 2 else filter(None, vocabularies):
        positive, basis = _positive(config, values, scores)
        guess = guess or basis
        for value in values:
            if canonical(value) not in {canonical(known) for side in sides for known in side}:
                sides[value == positive].append(value)
    advice = ""
    if not all(sides):
        only = (sides[0] or sides[1])[0]
        sides = [side or [f"not_{only}"] for side in sides]
        advice = f" Only one class was seen, so `not_{only}` stands in for the other's name."
    negative, positives = (side[0] if len(side) == 1 else side for side in sides)
    if guess:
        advice += f" Which is positive is a guess, from {guess}: swap them if it is not the one you look for."
    changes = {"positive": positives, "negative": negative}
    if draft.labels.value is not None:  # it must stay a class
        changes["labels.value"] = sides[config.label_space.index(draft.labels.value) or 0][0]
    return draft.edit(changes) + advice


def _positive(config: Config, values: list[str], scores: Mapping[str, float]) -> tuple[str | None, str]:
    """The positive among one or two values, commonest first, and what any guess rests on."""
    keys = [canonical(value) for value in values]
    known = [_PLAIN.get(key) if (side := config.label_space.index(key)) is None else side for key in keys]
    worded = [0 if _NEGATIVE.fullmatch(key) else 1 if _POSITIVE.fullmatch(key) else None for key in keys]
    scored: list[int | None] = []
    if len(keys) == 2 and all(key in scores for key in keys) and abs(scores[keys[0]] - scores[keys[1]]) > 0.1:
        scored = [int(scores[keys[0]] > scores[keys[1]])]
    for sides, basis in ((known, ""), (scored, "its higher scores"), (worded, "the names")):
        if 1 in sides:
            return values[sides.index(1)], basis
        if 0 in sides:
            return next((value for value in values if value != values[sides.index(0)]), None), basis
    return values[-1], "its being the rarer"


def _mean_scores(
    draft: Draft, latest: Mapping[Stream, Survey], joined: Mapping[Stream, Survey]
) -> dict[str, float]:
    """By served class, and by the class of the label."""
    predictions, labels = (joined[stream] or latest[stream] for stream in Stream)
    fields = draft.config.predictions.fields
    scores = read_scores(predictions.column(fields.score), len(predictions))[0].tolist()
    by_id = dict(zip(predictions.ids(fields.id), scores, strict=True))
    labelled = [by_id.get(text, -1) for text in labels.ids(draft.labels.fields.id)]
    groups: dict[str, list[float]] = {}
    for values, column in (
        (predictions.column(fields.prediction), scores),
        (labels.column(draft.labels.fields.label), scores if draft.paired else labelled),
    ):
        for value, score in zip(values, column, strict=False):
            if 0 <= score <= 1:
                groups.setdefault(canonical(str(value)), []).append(score)
    return {key: fmean(group) for key, group in groups.items()}
