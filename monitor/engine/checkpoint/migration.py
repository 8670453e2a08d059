"""Brings a checkpoint of format 1 to format 2.

Rows and offsets stay as they are, and the counts move into levels. The result replaces the old
checkpoint in one transaction, so a kill leaves one or the other.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from monitor.config import TaskConfig
from monitor.engine.alerts.expectation import MIN_TRIALS, given
from monitor.engine.checkpoint.folder import PENDING, Checkpoint, StateFolder
from monitor.engine.counts.keys import UNKNOWN_CLASS, Kind, pack
from monitor.engine.counts.rollup import Rollup
from monitor.engine.counts.store import ALERTS_NEED, ALL, COUNTS, SCORES, SLOTS, WAITING, blank_levels
from monitor.engine.counts.tally import Deltas, Tally
from monitor.units import FOREVER, HOUR, MINUTE, NEVER

_ALERT_RINGS = ((MINUTE, 32), (15 * MINUTE, 96), (6 * HOUR, 128))  # each one's slot, and its size


def migrate(checkpoint: Checkpoint, folder: StateFolder, config: TaskConfig) -> None:
    values, watermark = checkpoint.values, checkpoint.values["clock"]
    rings: defaultdict[str, dict[int, Tally]] = defaultdict(dict)
    for name in checkpoint.parts:
        ring, _, number = name.rpartition("/") if "/" in name else (name, "", "0")
        rings[ring][int(number)] = Tally(*np.frombuffer(folder.blob(name).read(), "<i8").reshape(2, -1))

    blank = blank_levels(config)
    levels = {name: blank[name] for name in (ALL, WAITING)}
    for length, since in values.pop("windows").items():
        levels[length] = Rollup(int(length), SLOTS, since, since)
    for name in levels:
        for slot, tally in sorted(rings[name].items()):
            time = np.full(len(tally), levels[name].start_of(slot))
            levels[name] = levels[name].add(Deltas(time, tally.keys, tally.counts))

    # The alerts' history is too coarse for a period, so those begin with the next whole minute.
    levels |= {name: blank[name].starting_at(watermark + 1) for name in SCORES}
    levels |= {name: blank[name].advance(watermark) for name in COUNTS}
    began = min((first_seen for *_, first_seen, _ in values["series"]), default=NEVER)
    for deltas in _alert_history(rings, values["alerts"]["head"], began, len(values["meaning"]["classes"])):
        levels |= {name: levels[name].add(deltas) for name in COUNTS}

    counts: dict[str, Any] = {"levels": {name: level.stored() for name, level in levels.items()}}
    series, alerts = {"entries": values["series"]}, _alerts(values, config)
    adopt_until = max(
        (newest + config.join.retention + 1 for _, _, newest, _ in values[PENDING]), default=NEVER
    )
    folder.save(values | {"series": series, "counts": counts, "alerts": alerts, "adopt_until": adopt_until})


def _alerts(values: Mapping[str, Any], config: TaskConfig) -> dict[str, Any]:
    """Format 1 kept a firing alert with its target, and a resolved one under its rule's name alone."""
    old, watermark = values["alerts"], values["clock"]
    memories, _, resolved = old["judge"]
    signatures = {name: rule.signature for name, rule in config.rules.items()}
    withdrawn = {tuple(id) for id, memory in memories if memory["withdrawn_at"] is not None}
    alerts = []
    for alert in resolved:
        id = (signatures.get(alert["rule"], ""), alert["model"], alert["version"], alert["class_name"])
        alerts.append(
            alert | {"signature": id[0], "resolution": "retired" if id in withdrawn else "recovered"}
        )
    for (signature, *_), memory in memories:
        if alert := memory["firing"]:
            share = alert["baseline"] or 0
            frozen = given(np.array([share / (2 - share) if alert["metric"] == "f1" else share]))
            frozen = frozen._replace(trials=np.array([max(memory["trials"], MIN_TRIALS)]))
            alerts.append(alert | {"signature": signature, "expectation": frozen.packed()[:, 0].tolist()})
    for alert in alerts:
        _, below, _, pinned, *_ = json.loads(alert["signature"] or "[0, 0, 0, 0]")
        alert |= {
            "learned": below is None and pinned is None,
            "diagnosed_at": NEVER if alert["resolved_at"] is None else FOREVER,
            "began_at": alert["onset"],
            "ended_at": alert["resolved_at"] if alert.get("resolution") == "recovered" else None,
            "before": (alert["onset"] - HOUR, alert["onset"]),
        }
    return {
        **{key: old[key] for key in ("began", "uploads", "predictions", "labels") if key in old},
        "alerts": alerts,
        "starts": [
            (kind, number, first_seen // MINUTE)
            for number, *_, first_seen, _ in values["series"]
            for kind in (Kind.OUTCOME, Kind.PREDICTION)
        ],
        "checked": watermark // MINUTE,
        "shown_until": watermark + 1,
        "revised": [number for number, (_, _, unchecked, *_) in enumerate(old["liveness"]) if unchecked],
    }


def _alert_history(
    rings: Mapping[str, Mapping[int, Tally]], head: int, began: int, classes: int
) -> Iterator[Deltas]:
    """What a coarse slot holds beyond the finer ones inside it is spread evenly over the rest of its time."""
    finer: list[tuple[int, Tally]] = []
    finer_start = head // MINUTE * MINUTE + MINUTE
    for step, size in _ALERT_RINGS:
        slots = [(slot * step, tally) for slot, tally in sorted(rings[f"history/{step}"].items())]
        for start, tally in slots:
            rest = sum((-inner for time, inner in finer if start <= time < start + step), tally)
            rest = _as_cells(rest, classes)
            grain = MINUTE if start + step > head - ALERTS_NEED[MINUTE] else HOUR
            times = np.arange(start, max(min(start + step, finer_start), start + 1), grain)
            times = times[min(int(times.searchsorted(began - grain, side="right")), len(times) - 1) :]
            shares = np.diff(np.arange(len(times) + 1)[:, None] * rest.counts // len(times), axis=0)
            row, column = np.nonzero(shares)
            yield Deltas(times[row], rest.keys[column], shares[row, column])
        finer, finer_start = slots, (head // step - size + 1) * step


def _as_cells(columns: Tally, classes: int) -> Tally:
    """Format 1 kept each series' predictions and outcomes, and each class's hits, flagged and actual.

    `classes` is how many its config listed, which is none for a binary task.
    """
    reported = np.arange(classes) if classes else np.array([1])
    series, column = np.divmod(columns.keys, 2 + 3 * len(reported))
    position, part = np.divmod(column - 2, 3)
    own, other = reported[position], UNKNOWN_CLASS if classes else 0
    hits, flagged, actual = ((column >= 2) & (part == n) * 1 for n in range(3))
    cells = [
        (pack(Kind.PREDICTION, series, UNKNOWN_CLASS), column == 0),
        (pack(Kind.OUTCOME, series, own, own), hits),
        (pack(Kind.OUTCOME, series, own, other), flagged - hits),
        (pack(Kind.OUTCOME, series, other, own), actual - hits),
        (pack(Kind.OUTCOME, series, 0, 0), ((column == 1) + hits - flagged - actual) * (not classes)),
    ]
    counts = [columns.counts * factor for _, factor in cells]
    return Tally.of(np.concatenate([key for key, _ in cells]), np.concatenate(counts))
