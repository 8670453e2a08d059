"""`monitor send`."""

import logging
from argparse import Namespace
from contextlib import closing

from monitor.commands.replay import progress_bar
from monitor.config import Config, load_config
from monitor.config.streams import id_paths
from monitor.engine.join.file_rows import describe_ties
from monitor.errors import InputError
from monitor.send import LabelEncoder, LabelFile, already_sent, read_label_file
from monitor.sources.kafka.client import Message
from monitor.sources.kafka.libraries import KafkaWriter
from monitor.units import format_duration, wall_clock

log = logging.getLogger(__name__)


def main(args: Namespace) -> None:
    logging.getLogger("monitor.decode").setLevel(logging.ERROR)  # bad rows are told once, in the error
    config = load_config(args.config, {"labels": {"date_order": args.date_order}} if args.date_order else {})
    config = config.model_copy(update={"sample": 1.0})  # the topic may have other readers
    source, now = _source(config, args.source), wall_clock()
    encoder = LabelEncoder(config, source)
    flags = {key: getattr(args, key) for key in ("id", "time", "label", "weight")}
    named = {key: id_paths(given) for key, given in flags.items() if given}
    file = read_label_file(config, source, args.labels, named, now)
    messages = encoder.encode(file.rows, now)
    read = (f"the {key} from `{'` and `'.join(id_paths(column))}`" for key, column in file.columns.items())
    log.info("read %s", ", ".join(read))
    _warn(config, file, now)
    if args.dry_run:
        print(f"Would send {len(messages):,} labels to {encoder.topic}, less any that it holds. The first:")
        _show(messages[0])
        return
    with progress_bar("Looking for labels already sent") as on_progress:
        sent = already_sent(config, source, file, on_progress)
    fresh = [
        message for row, message in zip(file.rows, messages, strict=True) if row.label not in sent.labels
    ]
    if fresh:
        with progress_bar("Sending") as on_progress, closing(KafkaWriter(config.kafka)) as writer:
            for number, message in enumerate(fresh):
                writer.send(encoder.topic, *message)
                if number % 1000 == 0:
                    on_progress(number / len(fresh))
    corrected = [row for row in file.rows if row.label in sent.corrected]
    if corrected:
        log.warning(
            "%d labels were sent before and a different one has followed, the first at %s. The later labels "
            "stand; to overrule one, give its row a later time.",
            len(corrected),
            corrected[0].place,
        )
    print(f"Sent {len(fresh):,} labels to {encoder.topic}; {len(sent.labels):,} were there already.")


def _source(config: Config, name: str | None) -> int:
    names = config.label_names
    if name is None and len(names) == 1:
        return 0
    if name not in names:
        cause = "the config has several sources of labels" if name is None else f"no source is named {name!r}"
        raise InputError(f"--source: {cause}; choose from {', '.join(map(repr, names))}")
    return names.index(name)


def _warn(config: Config, file: LabelFile, now: int) -> None:
    if not file.timed:
        log.warning(
            "the file has no time column (--time), so its labels are dated now, and match only predictions "
            "of the last %s (join.wait)",
            format_duration(config.join.wait),
        )
    accepted = config.join.retention - config.join.wait
    late = [row for row in file.rows if row.label.time < now - accepted]
    if late:
        log.warning(
            "%d labels are older than %s, the first at %s. A running service no longer stores their "
            "predictions, and rejects them as late; `monitor replay --kafka` counts them.",
            len(late),
            format_duration(accepted),
            late[0].place,
        )
    if file.superseded:
        log.warning("%d rows are left out, since another has the same id and time", file.superseded)
    if file.ties:
        log.warning("%s", describe_ties(file.ties))
    if file.filtered:
        log.warning("%d rows are left out by `where`", file.filtered)
    if file.unlisted:
        treatment = "left out" if config.multilabel else "sent as they are"
        log.warning("not in `classes`, and %s: %s", treatment, ", ".join(file.unlisted))


def _show(message: Message) -> None:
    headers = [(f"header {name}", value) for name, value in message.headers]
    for part, content in [("key", message.key or b""), *headers, ("value", message.value)]:
        print(f"  {part}: {content.decode()}")
