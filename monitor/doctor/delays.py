"""How long labels take and how soon ids are scored again, and the `wait` and `grace` that suit both."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from monitor.config import Config
from monitor.decode.values import show
from monitor.doctor.findings import TOLERATED, Draft, Finding, Level, roughly, share
from monitor.doctor.topics import decode_sample
from monitor.events import Events, Labels, Records, Stream
from monitor.units import DAY, FOREVER, HOUR, MAX_AHEAD, MINUTE, format_duration

_MIN_LABELS = 20
_MARGIN = 1.25
_NO_FIELD = "\0"


class Timing(NamedTuple):
    """One prediction's. A label is timed from its id's latest prediction, whatever `wait` is."""

    id: str
    delay: int | None  # to its first label, or None if it has none
    gap: int  # until the model scored the id again, which is near FOREVER if it did not


def timings(sample: Sequence[Events]) -> list[Timing]:
    made: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    told: defaultdict[str, list[int]] = defaultdict(list)
    for events in sample:
        for row, (id_, time) in enumerate(zip(events.ids, events.time.tolist(), strict=True)):
            if isinstance(events, Labels):
                told[id_].append(time)
            else:
                made[id_, events.series_keys[events.series[row]].model].add(time)
    return [one for (id_, _), times in made.items() for one in _of_id(id_, sorted(times), sorted(told[id_]))]


def _of_id(id_: str, made: list[int], told: list[int]) -> Iterator[Timing]:
    # Where an id recurs, a label that comes first is rather that of a prediction before the sample.
    if told and told[-1] < made[0] and made[-1] - made[0] <= MAX_AHEAD:
        yield Timing(id_, made[0] - told[-1], FOREVER)
        return
    for time, following in zip(made, [*made[1:], FOREVER], strict=True):
        first = bisect_left(told, time)
        labelled = first < len(told) and told[first] < following
        yield Timing(id_, told[first] - time if labelled else None, following - time)


def ids_recur(sample: Sequence[Events]) -> bool:
    """Whether ids commonly come again at another time, in these events of one stream."""
    dated = {pair for events in sample for pair in zip(events.ids, events.time.tolist(), strict=True)}
    return len({id_ for id_, _ in dated}) < (1 - TOLERATED) * len(dated)


def check_wait(draft: Draft, timed: Sequence[Timing]) -> Iterator[Finding]:
    labelled = sorted((one.delay, one.id) for one in timed if one.delay is not None)
    if not labelled:
        return
    delays, wait = [delay for delay, _ in labelled], draft.config.join.wait
    beyond = sum(delay > wait for delay in delays)
    seen = (
        f"{share(beyond, len(delays))} matched predictions are further from their label than "
        f"{format_duration(wait)}. The median is {roughly(delays[len(delays) // 2])}, and the longest "
        f"{roughly(delays[-1])}, for {show(labelled[-1][1])}."
    )
    if beyond > TOLERATED * len(delays):
        advice = draft.edit({"join.wait": format_duration(_enough(delays))})
        advice += " Longer delays may lie outside the sample."
        yield Finding(Level.FAULT, "Delays beyond `join.wait`", seen, advice)
    else:
        yield Finding(Level.NOTE, "Labels come within `join.wait`", seen)


def check_repeats(
    draft: Draft, by_source: Sequence[Sequence[Timing]], timed: Sequence[Timing]
) -> Iterator[Finding]:
    """Within `wait`, an unlabelled prediction makes the next one a duplicate, and takes its label.

    `timed` has the labels of all sources, and `by_source` those of each, whose delays must still fit.
    """
    join = draft.config.join
    delays = [sorted(one.delay for one in each if one.delay is not None) for each in by_source]
    if sum(map(len, delays)) < _MIN_LABELS:
        return
    needed = max(map(_enough, filter(None, delays)))
    merged = sorted((one.gap, one.id) for one in timed if one.delay is None and needed < one.gap <= join.wait)
    if len(merged) <= TOLERATED * len(timed):
        return
    gap, example = merged[len(merged) // 2]
    seen = (
        f"{share(len(merged), len(timed))} sampled predictions got no label before their id was scored "
        f"again, such as {show(example)} after {roughly(gap)}. Within {format_duration(join.wait)}, the next "
        "one would be taken for a duplicate, and its label would score the earlier one."
    )
    # As long as the gaps allow, since the sample may miss the slowest labels.
    room = merged[int(len(merged) * TOLERATED)][0] / _MARGIN
    wait = max(needed, int(room // _unit(room)) * _unit(room))
    advice = draft.edit({"join.wait": format_duration(wait), "join.grace": format_duration(join.grace)})
    advice += " If the labels say which run they are for, list that field too under each `fields.id`."
    yield Finding(Level.FAULT, "Ids are scored again within `join.wait`", seen, advice)


def check_grace(
    draft: Draft, stream: Stream, batches: Sequence[Records], decoded: Sequence[Events]
) -> Iterator[Finding]:
    arrived = _record_times(draft.narrowed(draft.config), stream, batches)
    lags = sorted(
        (arrived.get(place, time) - time, id_)
        for events in decoded
        for id_, time, place in zip(events.ids, events.time.tolist(), events.place.tolist(), strict=True)
    )
    join = draft.config.join
    # The service takes a label while its predictions are stored. The Flink job goes by `grace` alone.
    stored = stream is Stream.LABELS and not join.deltas_topic
    allowed = join.retention - join.wait if stored else join.grace
    beyond = sum(lag > allowed for lag, _ in lags)
    if beyond > TOLERATED * len(lags):
        seen = (
            f"{share(beyond, len(lags))} sampled {stream} reached Kafka over {format_duration(allowed)} "
            "after their own time, and may be rejected as late. "
            f"{show(lags[-1][1])} took {roughly(lags[-1][0])}."
        )
        advice = draft.edit({"join.grace": format_duration(_enough([lag for lag, _ in lags]))})
        yield Finding(Level.FAULT, f"Delays beyond `join.grace`: {stream}", seen, advice)


def _record_times(config: Config, stream: Stream, batches: Sequence[Records]) -> dict[int, int]:
    """Each event's Kafka time, by its place: what the decoder falls back on without a time field."""
    untimed = {
        name: section.model_copy(update={"fields": section.fields.model_copy(update={"time": _NO_FIELD})})
        for name, section in (("predictions", config.predictions), ("labels", config.label_sources[0]))
    }
    times: dict[int, int] = {}
    for events in decode_sample(config.model_copy(update=untimed), stream, batches).events:
        times.update(zip(events.place.tolist(), events.time.tolist(), strict=True))
    return times


def _enough(ordered: Sequence[int]) -> int:
    """A round duration with a quarter to spare, which a stray time cannot stretch."""
    needed = _MARGIN * ordered[int(len(ordered) * (1 - TOLERATED / 2))]
    return max(math.ceil(needed / _unit(needed)), 1) * _unit(needed)


def _unit(duration: float) -> int:
    return DAY if duration > DAY else HOUR if duration > HOUR else MINUTE
