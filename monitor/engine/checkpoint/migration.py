"""Everything that opens state of an earlier format.

A checkpoint is taken up one format at a time, and the result replaces it in one transaction, so a kill leaves
the old one or the new. Rows and the source position stay as they are.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.config import TaskConfig
from monitor.engine.alerts.baseline import MIN_TRIALS, fixed_baseline
from monitor.engine.caveats import CaveatKind
from monitor.engine.checkpoint.fingerprint import Fingerprint
from monitor.engine.checkpoint.folder import PENDING, Checkpoint, StateFolder
from monitor.engine.counts.keys import UNKNOWN_CLASS, WITH_OUTCOMES, Kind, family, of_kind, pack
from monitor.engine.counts.rollup import Blob, Rollup
from monitor.engine.counts.store import (
    AGES,
    ALERTS_NEED,
    ALL,
    COHORTS,
    COUNTS,
    EVIDENCE,
    LOSSES,
    SCORES,
    SLOTS,
    WAITING,
    banded,
    blank_rollups,
)
from monitor.engine.counts.tally import NO_DELTAS, Deltas, Tally
from monitor.engine.join.matching import Grouped, group_rows, match, matches_of, within_wait
from monitor.engine.join.outcomes import with_truth
from monitor.engine.join.rows import hash_ids
from monitor.engine.join.runs import RowTable, RunStore
from monitor.engine.join.streaming import count_rows, join_batch
from monitor.events import Events, Mask, Respelled
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER, round_down

_ALERT_RINGS = ((MINUTE, 32), (15 * MINUTE, 96), (6 * HOUR, 128))  # each one's slot, and its size

Stored = dict[str, Any]


def stored_fingerprint(checkpoint: Checkpoint) -> Fingerprint:
    """In any format, so that a config can be refused before its state is migrated."""
    if checkpoint.format >= 3:
        return dict(checkpoint.values["fingerprint"])
    old = dict(checkpoint.values["meaning"])
    old.pop("join.flink_state_format", None)
    # Format 1 numbered the classes in the config's order, and the topics in that of their names.
    binary = [",".join(old[key]) for key in ("negative", "positive")]
    old["class_names"] = old.get("class_names") or old["classes"] or binary
    old["topic_order"] = old.get("topic_order") or sorted({*old["predictions.topic"], *old["labels.topic"]})
    return old


def migrate(checkpoint: Checkpoint, folder: StateFolder, config: TaskConfig) -> Stored:
    """Saves the checkpoint in the present format, and gives its values."""
    if checkpoint.format == 1:
        values = _format_2_from_1(checkpoint, folder, config)
    else:
        values = checkpoint.values
        for rollup in values["counts"]["levels"].values():
            for block in rollup["blocks"]:
                for chunk in block:
                    chunk[-1] = folder.blob(chunk[-1])  # a save drops the parts that it is not given
    folder.save(_format_3_from_2(values, config) | {"fingerprint": stored_fingerprint(checkpoint)})
    return folder.load().values


def _format_3_from_2(old: Stored, config: TaskConfig) -> Stored:
    """History by prediction time begins as a copy of that by arrival. Lost events move into the counts."""
    lost = old["alerts"].get("lost", ())
    pieces = []
    for cause, (_, _, minutes, counts) in enumerate(lost):
        key = pack(Kind.LOST, np.zeros(len(minutes), np.int64), truth=cause)
        pieces.append(Deltas(np.array(minutes, np.int64) * MINUTE, key, np.array(counts, np.int64)))
    deltas, blank = Deltas.concat(pieces).netted(), blank_rollups(config)
    by_minute = old["alerts"].get("lost_bounds", (None, NEVER // MINUTE))[1] * MINUTE
    losses = (blank[LOSSES[0]].starting_at(by_minute), blank[LOSSES[1]])  # older ones were kept by the hour
    rollups = {name: rollup.add(deltas).stored() for name, rollup in zip(LOSSES, losses, strict=True)}
    stored = old["counts"]["levels"]
    rollups |= {name: stored[was] for name, was in zip(COHORTS, COUNTS, strict=True)}
    lag = config.join.wait if config.join.settle == "after_wait" and not config.join.deltas_topic else 0
    for name, was in zip(EVIDENCE, COUNTS, strict=True):
        rollups[name] = _outcomes_earlier(blank[name].restored(stored[was], _as_blob), lag).stored()
    rollups |= {name: blank[name].starting_at(old["clock"] + 1).stored() for name in AGES}
    ever = blank[ALL].restored(stored[ALL], _as_blob)
    outcomes = Deltas.concat(ever.query(NEVER, FOREVER)).only(*WITH_OUTCOMES)
    rollups[ALL] = ever.add(banded(outcomes.in_family(Kind.COHORT)).netted()).stored()
    caveats = [(CaveatKind.UNREAD, old.get("complete_since")), (CaveatKind.BY_ARRIVAL, old["clock"] + 1)]
    expired_before = old["clock"] - _old_retention(old)
    return {key: value for key, value in old.items() if key not in ("meaning", "clock", "bookmark")} | {
        "caveats": [(kind, "", (NEVER, stop), (NEVER, stop)) for kind, stop in caveats if stop is not None],
        "stored_from": expired_before if old["counts"].get("earliest", NEVER) < expired_before else NEVER,
        "joined_by_old_rules": True,
        "watermark": old["clock"],
        "upgraded_at": old["clock"],
        "source_position": old["bookmark"],
        "counts": {
            "earliest": old["counts"].get("earliest", FOREVER),
            "weighted": old["counts"].get("weighted", False),
            "by_arrival": bool(config.join.deltas_topic),
            "loss_causes": [(stream, reason) for stream, reason, _, _ in lost],
            "rollups": stored | rollups,
        },
        "alerts": _alerts_3_from_2(old["alerts"], lag),
    }


def _outcomes_earlier(counts: Rollup, lag: int) -> Rollup:
    """Outcomes that all settled `lag` after their predictions can be moved to the time of those."""
    lag = round_down(lag + counts.resolution // 2, counts.resolution)
    if not lag:
        return counts
    moved = replace(counts, blocks=(), start=NEVER)
    for piece in counts.query(NEVER, FOREVER):
        time = piece.time - lag * ~of_kind(piece.key, Kind.PREDICTION)
        moved = moved.add(Deltas(time, piece.key, piece.count).netted())
    return moved


def _as_blob(part: Any) -> Blob:
    """The parts of a checkpoint that is being migrated have been looked up already."""
    assert isinstance(part, Blob)
    return part


def _old_retention(values: Stored) -> int:
    retention: int = 2 * values["meaning"]["join.wait"] + values["meaning"]["join.grace"]
    return retention


def counted_by_format_2(
    rows: Grouped, which: Mask, config: TaskConfig, watermark: int
) -> tuple[Deltas, Deltas]:
    """What these rows were counted as, and the part of that which history by prediction time still lacks.

    Any repeat within `wait` was a duplicate, and a label scored every prediction near it.
    """
    join, duplicate = config.join, np.zeros(len(rows.predictions), bool)
    duplicate[rows.repeats] = np.diff(rows.time[rows.predictions])[rows.repeats - 1] <= join.wait
    matches = matches_of(rows, join, duplicate, *within_wait(rows, rows.labels, join.wait))
    counted = count_rows(rows, matches, which, config, watermark)
    numbers, _, settles_at, _ = with_truth(rows, matches, which[rows.predictions], join)
    unsettled = which & (rows.time <= watermark)
    unsettled[numbers[settles_at <= watermark]] = False
    lacking = count_rows(rows, matches, unsettled, config, watermark)
    lacking = lacking[(family(lacking.key) >= Kind.COHORT) | of_kind(lacking.key, Kind.UNLABELLED)]
    # Predictions from after the watermark wait in the schedule, but without their rows for that history.
    not_kept = of_kind(counted.key, Kind.TOO_LATE)
    not_kept |= (family(counted.key) >= Kind.COHORT) & (counted.time > watermark)
    return counted[~not_kept], lacking


def _alerts_3_from_2(old: Stored, lag: int) -> Stored:
    """Format 2 had one flat mapping, with some times in minutes. Outcomes are `lag` after their cohort."""
    watched_since, by_minute = old.get("lost_bounds", (None, NEVER // MINUTE))
    first_news = old.get("first_news", FOREVER)
    for alert in old["alerts"]:
        alert["fitted"] = alert.pop("expectation", ())
        alert["raised_by"] = (alert["onset"] - lag, alert["fired_at"] - lag)
        if alert.get("resolution") == "recovered":
            alert["fallen"] = (alert["onset"] - lag, alert["resolved_at"] - lag)
    return {
        key: old[key] for key in ("alerts", "began", "shown_until", "accepted", "signatures") if key in old
    } | {
        "dirty": {
            "checked": old["checked"] * MINUTE,
            "revised": old["revised"],
            "tested_until": round_down(old["checked"] * MINUTE - lag, MINUTE),
            "first": FOREVER if first_news == FOREVER else first_news * MINUTE,
            "last": [(number, minute * MINUTE) for number, minute in old.get("last_news", ())],
        },
        "baselines": {
            "starts": [(kind, number, minute * MINUTE) for kind, number, minute in old["starts"]],
            "before_start": old.get("before_starts", ()),
        },
        "completeness": {
            "predictions": old.get("predictions"),
            "label_sources": old.get("label_sources") or [(old.get("labels"), NEVER)],  # format 1 had one
            "gaps": old.get("losses", ()),
            "classes_added": old.get("classes_added", ()),
            "upload": old.get("uploads", (NEVER, NEVER)),
            "losses": {
                "watched_since": FOREVER if watched_since is None else watched_since * MINUTE,
                "aged_at": by_minute * MINUTE + 2 * DAY,
                "suppressions": [
                    (target, stream, reason, usual_until * MINUTE, start * MINUTE, stop * MINUTE)
                    for target, stream, reason, usual_until, start, stop in old.get("feed_holds", ())
                ],
            },
        },
    }


def _format_2_from_1(checkpoint: Checkpoint, folder: StateFolder, config: TaskConfig) -> Stored:
    """The counts move from rings into rollups."""
    values, watermark = checkpoint.values, checkpoint.values["clock"]
    rings: defaultdict[str, dict[int, Tally]] = defaultdict(dict)
    for name in checkpoint.parts:
        ring, _, number = name.rpartition("/") if "/" in name else (name, "", "0")
        rings[ring][int(number)] = Tally(*np.frombuffer(folder.blob(name).read(), "<i8").reshape(2, -1))

    times = {key: values["meaning"][f"join.{key}"] for key in ("wait", "grace")}
    blank = blank_rollups(config.model_copy(update={"join": config.join.model_copy(update=times)}))
    rollups = {name: blank[name] for name in (ALL, WAITING)}
    for length, since in values.pop("windows").items():
        rollups[length] = Rollup(int(length), SLOTS, since, since)
    for name in rollups:
        for slot, tally in sorted(rings[name].items()):
            time = np.full(len(tally), rollups[name].start_of(slot))
            rollups[name] = rollups[name].add(Deltas(time, tally.keys, tally.counts))

    # The alerts' history is too coarse for a period, so those begin with the next whole minute.
    rollups |= {name: blank[name].starting_at(watermark + 1) for name in SCORES}
    rollups |= {name: blank[name].advance(watermark) for name in COUNTS}
    began = min((first_seen for *_, first_seen, _ in values["series"]), default=NEVER)
    for deltas in _alert_history(rings, values["alerts"]["head"], began, len(values["meaning"]["classes"])):
        rollups |= {name: rollups[name].add(deltas) for name in COUNTS}

    counts: Stored = {"levels": {name: rollup.stored() for name, rollup in rollups.items()}}
    series, alerts = {"entries": values["series"]}, _alerts_2_from_1(values, config)
    adopt_until = max(
        (newest + _old_retention(values) + 1 for _, _, newest, _ in values[PENDING]), default=NEVER
    )
    return values | {"series": series, "counts": counts, "alerts": alerts, "adopt_until": adopt_until}


def _alerts_2_from_1(values: Mapping[str, Any], config: TaskConfig) -> Stored:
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
        alert = memory["firing"]
        if alert:
            share = alert["baseline"] or 0
            frozen = fixed_baseline(np.array([share / (2 - share) if alert["metric"] == "f1" else share]))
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
    """Format 1 kept each series' predictions and outcomes, and each class's successes, flagged and actual.

    `classes` is how many its config listed, which is none for a binary task.
    """
    reported = np.arange(classes) if classes else np.array([1])
    series, column = np.divmod(columns.keys, 2 + 3 * len(reported))
    position, part = np.divmod(column - 2, 3)
    own, other = reported[position], UNKNOWN_CLASS if classes else 0
    successes, flagged, actual = ((column >= 2) & (part == n) * 1 for n in range(3))
    cells = [
        (pack(Kind.PREDICTION, series, UNKNOWN_CLASS), column == 0),
        (pack(Kind.OUTCOME, series, own, own), successes),
        (pack(Kind.OUTCOME, series, own, other), flagged - successes),
        (pack(Kind.OUTCOME, series, other, own), actual - successes),
        (pack(Kind.OUTCOME, series, 0, 0), ((column == 1) + successes - flagged - actual) * (not classes)),
    ]
    counts = [columns.counts * factor for _, factor in cells]
    return Tally.of(np.concatenate([key for key, _ in cells]), np.concatenate(counts))


def adopt_rows(
    batch: Sequence[Events], pending: RunStore, config: TaskConfig, watermark: int, upgraded_at: int
) -> Deltas:
    """Copies the rows that format 1 stored under an id as it was written, to its normal form.

    Only a later event can tell which id a hash stands for, so call it with each batch before that is joined.
    Counts change only where rows of two spellings now meet. The originals expire as usual.
    """
    ids = {id_.written: id_ for events in batch for id_ in events.ids if isinstance(id_, Respelled)}
    written, normal = hash_ids(list(ids)), hash_ids(list(ids.values()))
    found = pending.find(np.unique(written[:, 0])) if ids else []
    if not found:
        return NO_DELTAS
    old = RowTable.concat(found).sorted()
    order = np.argsort(written[:, 0])
    owner = order[written[order, 0].searchsorted(old.keys)]
    copies = RowTable(normal[owner, 0], old.body.copy())
    copies.body["id_low"] = normal[owner, 1]

    stored = {row for table in pending.find(np.unique(copies.keys)) for row in _rows(table)}
    wanted = np.flatnonzero(
        np.array([row not in stored for row in _rows(copies)])
        & (old.body["id_low"] == written[owner, 1].astype(np.uint32))
        & (old.body["time"] >= watermark - config.join.retention)  # or its copy may have come and gone
    )
    if not len(wanted):
        return NO_DELTAS
    joined = join_batch(copies.take(wanted), pending, config, upgraded_at=upgraded_at)
    rows = group_rows(old.take(wanted[~joined.excess]))
    originals = count_rows(
        rows, match(rows, config.join), np.ones(len(rows.table), bool), config, upgraded_at
    )
    return Deltas.concat([joined.deltas, -originals]).netted()


def have_rows(ids: Sequence[str], pending: RunStore, since: int) -> Mask:
    """Which ids were respelled, and have rows from `since` on under their written form."""
    rows = {row: id_.written for row, id_ in enumerate(ids) if isinstance(id_, Respelled)}
    keys = hash_ids(list(rows.values()))[:, 0]
    found = np.zeros(len(ids), bool)
    for table in pending.find(np.unique(keys)):
        found[list(rows)] |= np.isin(keys, table.keys[table.body["time"] >= since])
    return found


def _rows(table: RowTable) -> list[tuple[int, tuple[object, ...]]]:
    return list(zip(table.keys.tolist(), table.body.tolist(), strict=True))
