"""What stops a replay, and what it warns of."""

import logging

from monitor.config import Config
from monitor.decode import Intake
from monitor.engine.join.mismatch import FirstIds
from monitor.engine.join.offline import Layout
from monitor.engine.snapshot import Snapshot
from monitor.errors import InputError
from monitor.events import Stream
from monitor.replay.sources import EventSource

log = logging.getLogger(__name__)

_NOTABLE_SHARE = 0.02  # of the labels that match nothing


def require_usable_events(intake: Intake, source: EventSource, config: Config) -> None:
    for stream in (Stream.PREDICTIONS, Stream.LABELS):
        origin = source.origin(stream)
        rejected = sum(count for (side, _), count in intake.rejected.items() if side == stream)
        if intake.read[stream] > rejected:
            continue
        if rejected:
            raise InputError("\n".join([f"{origin}: none of the {stream} can be used", *intake.explain()]))
        if stream == Stream.PREDICTIONS:
            filtered = " that `where` keeps" if config.predictions.where else ""
            filtered += " in the `sample`" if config.sample < 1 else ""
            raise InputError(f"{origin}: there are no predictions{filtered} (up to --as-of, if given)")


def require_answers(intake: Intake, source: EventSource, *, comparing: bool) -> None:
    """So many unknown values speak of other classes than the config's, unless they are a candidate's."""
    accepted = intake.answered + intake.unanswered
    mostly_unknown = 2 * intake.unknown_answers > accepted and not comparing
    if mostly_unknown or (intake.unanswered and not intake.answered):
        raise InputError(
            f"{source.origin(Stream.PREDICTIONS)}: {intake.unanswered:,} of the {accepted:,} predictions "
            f"hold no usable answer, first at {intake.first_unanswered}. For a class under a second name, "
            "set `aliases` (--alias)."
        )


def log_warnings(intake: Intake, snapshot: Snapshot, first_ids: FirstIds, *, paused: bool) -> None:
    for line in intake.explain():
        log.warning("%s", line)
    read, unmatched = intake.read[Stream.LABELS], snapshot.unmatched(Stream.LABELS)
    # Ids are logged and kept out of the report, which is passed around.
    if unmatched > _NOTABLE_SHARE * read and (
        why := first_ids.explain(mostly_unmatched=2 * unmatched > read)
    ):
        log.warning("labels: %s of %s match no prediction. %s", f"{unmatched:,}", f"{read:,}", why)
    if paused:
        log.warning(
            "rules were held after pauses in the labels; if those are normal, raise labels.max_silence"
        )
    if snapshot.config.join.settle == "after_wait":
        log.info("predictions of the last join.wait have not settled, so the windows leave them out")


def describe_repeats(count: int, layout: Layout) -> str:
    found = f"{count:,} predictions repeat an id of the same model"
    if layout is Layout.ROWS:
        return f"{found}. With no times, every row counts. If those rows are copies, remove them."
    return (
        f"{found}, and no time tells which label is whose, so only the first of each is scored. "
        "Give --id once for each column that it takes to tell them apart, or give both files times."
    )
