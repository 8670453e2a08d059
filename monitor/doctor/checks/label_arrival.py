"""When labels come and which predictions get them, and what that does to the figures."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from monitor.config import Config
from monitor.decode.columns import show
from monitor.doctor.checks.decoding import Event
from monitor.doctor.draft import Draft
from monitor.doctor.findings import TOLERATED, Finding, Level, roughly, share
from monitor.events import Stream
from monitor.units import DAY, HOUR, MINUTE, format_duration

Pair = tuple[Event, Event]
_MIN_LABELS = 20


def pair_up(predictions: Sequence[Event], labels: Sequence[Event]) -> list[Pair]:
    """Each labelled prediction with its id's first label, or the last if that is nearer."""
    ordered = sorted(labels, key=lambda label: label.time)
    first, last = {label.id: label for label in reversed(ordered)}, {label.id: label for label in ordered}
    pairs = [(one, first[one.id], last[one.id]) for one in predictions if one.id in first]
    return [(one, a if abs(a.time - one.time) <= abs(b.time - one.time) else b) for one, a, b in pairs]


def check_wait(draft: Draft, pairs: Sequence[Pair]) -> Iterator[Finding]:
    delays = sorted((abs(label.time - one.time), one.id) for one, label in pairs)
    wait, (longest, slowest) = draft.config.join.wait, delays[-1]
    beyond = sum(delay > wait for delay, _ in delays)
    seen = (
        f"{share(beyond, len(delays))} matched predictions are further from their label than "
        f"{format_duration(wait)}. The median is {roughly(delays[len(delays) // 2][0])}, and the longest "
        f"{roughly(longest)}, for {show(slowest)}."
    )
    if beyond > TOLERATED * len(delays):
        advice = draft.edit({"join.wait": _enough([delay for delay, _ in delays])})
        yield Finding(
            Level.FAULT,
            "Delays beyond `join.wait`",
            seen,
            f"{advice} Longer delays may lie outside the sample.",
        )
    else:
        yield Finding(Level.NOTE, "Labels come within `join.wait`", seen)


def check_grace(
    draft: Draft, stream: Stream, events: Sequence[Event], arrived: Mapping[int, int]
) -> Iterator[Finding]:
    lags = sorted((arrived.get(event.place, event.time) - event.time, event.id) for event in events)
    grace = draft.config.join.grace
    if (beyond := sum(lag > grace for lag, _ in lags)) > TOLERATED * len(lags):
        seen = (
            f"{share(beyond, len(lags))} sampled {stream} reached Kafka over {format_duration(grace)} after "
            f"their own time, and would be rejected as late. {show(lags[-1][1])} took {roughly(lags[-1][0])}."
        )
        advice = draft.edit({"join.grace": _enough([lag for lag, _ in lags])})
        yield Finding(Level.FAULT, f"Delays beyond `join.grace`: {stream}", seen, advice)


def _enough(ordered: Sequence[int]) -> str:
    """A round duration with a quarter to spare, which a stray time cannot stretch."""
    needed = 1.25 * ordered[int(len(ordered) * (1 - TOLERATED / 2))]
    unit = DAY if needed > DAY else HOUR if needed > HOUR else MINUTE
    return format_duration(math.ceil(needed / unit) * unit)


def check_label_kinds(draft: Draft, labels: Sequence[Event], pairs: Sequence[Pair]) -> Iterator[Finding]:
    config = draft.config
    if config.join.unlabelled != "ignore" or config.multilabel:
        return
    if config.label_space.binary and len(labels) >= _MIN_LABELS and all(label.value == 1 for label in labels):
        seen = (
            f"All {len(labels):,} sampled labels are positive, such as that of {show(labels[0].id)}. "
            "No false positive would ever be counted."
        )
        advice = "If no label means negative, set `join.unlabelled: negative`."
        if not draft.given("join.unlabelled"):
            advice = (
                draft.edit({"join.unlabelled": "negative"}) + " Remove it unless no label means negative."
            )
        yield Finding(Level.FAULT, "Labels are only ever positive", seen, advice)
    elif len(pairs) >= _MIN_LABELS and all(one.value != label.value for one, label in pairs):
        seen = (
            f"All {len(pairs):,} matched labels contradict their prediction, such as {show(pairs[0][0].id)}."
        )
        advice = (
            "If labels are only given as corrections, set `join.unlabelled: served`, which is optimistic."
        )
        yield Finding(Level.FAULT, "Labels are only ever corrections", seen, advice)


def check_coverage(config: Config, predictions: Sequence[Event], pairs: Sequence[Pair]) -> Iterator[Finding]:
    # Predictions too young for their labels would count against whichever class is commoner lately.
    due = max(label.time for _, label in pairs) - median(label.time - one.time for one, label in pairs)
    made = Counter(one.value for one in predictions if one.time <= due)
    labelled = Counter(one.value for one, _ in pairs if one.time <= due)
    names = ["no class", "some class"] if config.multilabel else config.label_space.names
    by_class = ", ".join(
        f"{show(names[value])} {share(labelled[value], n)}" for value, n in made.most_common(8)
    )
    seen = f"Sampled predictions with a label among those read, by predicted class: {by_class}."
    short = [value for value in made if _falls_short(value, made, labelled)]
    if config.join.unlabelled != "ignore":  # silence is then a label, and rightly commoner in some classes
        short = [value for value in short if value == 1 and config.join.unlabelled == "negative"]
    if any(source.fields.weight for source in config.label_sources):  # no weight makes up for no labels
        short = [value for value in short if not labelled[value]]
    if not short:
        yield Finding(Level.NOTE, "Label coverage", seen)
        return
    example = _unlabelled(predictions, pairs, short[0])
    who = (
        ("Unflagged predictions", "Flagged predictions")[short[0]]
        if config.label_space.paired
        else f"Predictions of {show(names[short[0]])}"
    )
    advice = (
        "Precision and recall will be biased, as when a declined payment can never be charged back. Label a "
        "random holdout that the model does not act on, and select it with `predictions.where`. If labels "
        "are sampled at known rates, name their weight as `labels.fields.weight`."
    )
    title = f"{who} {'rarely' if labelled[short[0]] else 'never'} get labels"
    yield Finding(Level.FAULT, title, f"{seen} {show(example.id)} has none.", advice)


def _unlabelled(predictions: Sequence[Event], pairs: Sequence[Pair], value: int) -> Event:
    matched = {one.id for one, _ in pairs}
    return min(
        (one for one in predictions if one.value == value and one.id not in matched), key=lambda one: one.time
    )


def _falls_short(value: int, made: Counter[int], labelled: Counter[int]) -> bool:
    """Under half the other classes' coverage, by more than chance."""
    others = made.total() - made[value]
    rate = (labelled.total() - labelled[value]) / max(others, 1)
    pooled = labelled.total() / made.total()
    spread = math.sqrt(pooled * (1 - pooled) * (1 / made[value] + 1 / max(others, 1)))
    own = labelled[value] / made[value]
    return rate * made[value] >= _MIN_LABELS / 2 and own < rate / 2 and rate - own > 3.5 * spread
