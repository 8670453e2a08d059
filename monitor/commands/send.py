"""`monitor send`."""

import logging
from argparse import Namespace
from contextlib import closing

from monitor.commands.replay import progress_bar
from monitor.config import Config, load_task
from monitor.config.streams import id_paths
from monitor.engine.join.file_rows import describe_ties
from monitor.errors import InputError
from monitor.events import Skip, Stream
from monitor.send.earlier import already_sent
from monitor.send.records import Encoder
from monitor.send.rows import FLAGS, CheckedFile, read_file
from monitor.send.target import WEIGHT, Target
from monitor.sources.files.opening import rereadable
from monitor.sources.files.reviews import Header
from monitor.sources.kafka.client import Message
from monitor.sources.kafka.libraries import KafkaWriter
from monitor.units import format_duration, wall_clock

log = logging.getLogger(__name__)


def main(args: Namespace) -> None:
    logging.getLogger("monitor.decode").setLevel(logging.ERROR)  # bad rows are told once, in the error
    if (args.labels is None) == (args.predictions is None):
        raise InputError("name a file of labels, or give --predictions FILE, but not both")
    stream, now = Stream.LABELS if args.labels else Stream.PREDICTIONS, wall_clock()
    config = load_task(
        args.config, args.task, {stream.value: {"date_order": args.date_order}} if args.date_order else {}
    )
    config = config.model_copy(update={"sample": 1.0})  # the topic may have other readers
    named = {key: id_paths(getattr(args, key)) for key in FLAGS if getattr(args, key)}
    with rereadable(args.labels or args.predictions) as path:
        header = Header.of(path)
        is_sample = stream is Stream.LABELS and header.is_sample
        target = Target(config, _source(config, stream, args.source, is_sample=is_sample))
        encoder = Encoder(target)
        file = read_file(target, path, named, now, is_sample=is_sample)
    messages = encoder.encode(file.rows, now)
    log.info("read %s", ", ".join(f"the {slot.key} from `{column}`" for slot, column in file.columns.items()))
    if stream is Stream.LABELS and header.has_weights:
        _warn_of_unsent_weights(target, file)
    _warn_of_times(target, file, now)
    _warn_of_rows(target, file)
    if args.dry_run:
        print(f"Would send {len(messages):,} {stream} to {encoder.topic}, less any that it holds. The first:")
        _show(messages[0])
        return
    with progress_bar(f"Looking for {stream} already sent") as on_progress:
        sent = already_sent(target, file, on_progress)
    fresh = [
        message for row, message in zip(file.rows, messages, strict=True) if row.event not in sent.events
    ]
    if fresh:
        with progress_bar("Sending") as on_progress, closing(KafkaWriter(config.kafka)) as writer:
            for number, message in enumerate(fresh):
                writer.send(encoder.topic, *message)
                if number % 1000 == 0:
                    on_progress(number / len(fresh))
    corrected = [row for row in file.rows if row.event in sent.corrected]
    if corrected:
        log.warning(
            "%d labels were sent before and a different one has followed, the first at %s. The later labels "
            "stand; to overrule one, give its row a later time.",
            len(corrected),
            corrected[0].place,
        )
    print(f"Sent {len(fresh):,} {stream} to {encoder.topic}; {len(sent.events):,} were there already.")


def _source(config: Config, stream: Stream, name: str | None, *, is_sample: bool) -> int | None:
    if stream is Stream.PREDICTIONS:
        if name is not None:
            raise InputError("--source: it chooses among the sources of labels, and these are predictions")
        return None
    names = config.label_names
    fitting = [n for n, source in enumerate(config.label_sources) if not (is_sample and source.is_proxy)]
    if name is None and len(fitting) == 1:
        return fitting[0]
    if name not in names:
        cause = "the config has several sources of labels" if name is None else f"no source is named {name!r}"
        raise InputError(f"--source: {cause}; choose from {', '.join(map(repr, names))}")
    return names.index(name)


def _warn_of_unsent_weights(target: Target, file: CheckedFile) -> None:
    if WEIGHT not in target.paths():
        log.warning("`weight` is not sent, since `%s` reads no weights", target.key)
    elif WEIGHT not in file.columns:
        log.warning("`weight` is not sent. If it has a sample's weights, give --weight weight")


def _warn_of_times(target: Target, file: CheckedFile, now: int) -> None:
    join, stream = target.config.join, target.stream
    if not file.timed:
        effect = "match only predictions" if stream is Stream.LABELS else "are left out if they repeat one"
        log.warning(
            "the file has no time column (--time), so its %s are dated now, and %s of the last %s "
            "(join.wait)",
            stream,
            effect,
            format_duration(join.wait),
        )
    accepted = join.retention - join.wait
    late = [row for row in file.rows if row.event.time < now - accepted]
    if late:
        log.warning(
            "%d %s are older than %s, the first at %s. A running service no longer stores what they would "
            "join, and rejects them as late; `monitor replay --kafka` counts them.",
            len(late),
            stream,
            format_duration(accepted),
            late[0].place,
        )


def _warn_of_rows(target: Target, file: CheckedFile) -> None:
    intake, stream = file.intake, target.stream
    if file.superseded:
        log.warning("%d rows are left out, since another has the same id and time", file.superseded)
    if file.ties:
        log.warning("%s", describe_ties(file.ties))
    if filtered := intake.skipped[stream, Skip.FILTERED]:
        log.warning("%d rows are left out by `where`", filtered)
    if blank := intake.skipped[stream, Skip.UNLABELLED]:
        log.warning("%d rows have no label, and are left out", blank)
    if intake.unanswered:
        log.warning(
            "%d predictions hold no usable answer, first at %s", intake.unanswered, intake.first_unanswered
        )
    if unlisted := intake.unlisted.get(stream):
        treatment = "left out" if target.config.multilabel and stream is Stream.LABELS else "sent as they are"
        log.warning("not in `classes`, and %s: %s", treatment, ", ".join(unlisted))
    for warning in intake.warnings.values():
        log.warning("%s", warning)


def _show(message: Message) -> None:
    headers = [(f"header {name}", value) for name, value in message.headers]
    for part, content in [("key", message.key or b""), *headers, ("value", message.value)]:
        print(f"  {part}: {content.decode()}")
