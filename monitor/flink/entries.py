"""The job's first half: topics to entries.

An entry is a line of fixed-width text, so that sorting an id's entries orders them by time and place:

    L time place class weight
    P variant time place class score|weight|series
    Q time variant               (a prediction again, ordered by time, for the search)
    R variant time place         (and again if it has an answer)
"""

from monitor.config import Config
from monitor.config.classes import canonical
from monitor.config.streams import SENT_WEIGHT, LabelStream, PredictionStream, alternatives
from monitor.decode.categories import NEVER_NAMES
from monitor.decode.ids import NO_IDS
from monitor.decode.parsing import HEADER, KEY
from monitor.decode.scores import ROUNDING
from monitor.decode.values import MAX_ID_LENGTH, MAX_NAME_LENGTH, NULL_MARKERS
from monitor.events import MAX_WEIGHT, Reason, Stream
from monitor.flink import ids, sql
from monitor.flink.connector import source_options
from monitor.flink.sql import computed, options, quote, text, view, when
from monitor.scores import EDGES
from monitor.units import EARLIEST_TIME, MAX_AHEAD

TIME_WIDTH, PLACE_WIDTH, VARIANT_WIDTH, CLASS_WIDTH = 14, 22, 16, 3
_SOURCE_WIDTH = 7  # the part of a place that names the topic and partition
IDENTITY_WIDTH = 1 + VARIANT_WIDTH
_AFTER_PLACE = IDENTITY_WIDTH + TIME_WIDTH + PLACE_WIDTH + 1
TIME_ORIGIN = 2 * EARLIEST_TIME  # keeps every time positive, even less three waits
NO_ANSWER = -1  # in place of a score
_IGNORED = "ignored"  # in place of a reason: the label is dropped
_OPENS_LIST = r"^([\[{]|[\w.]*\()"

Faults = dict[str, str]  # the first whose condition holds is the reason


def padded(number: str, width: int) -> str:
    return f"LPAD(CAST({number} AS STRING), {width}, '0')"


def padded_time(millis: str) -> str:
    return padded(f"{millis} + {-TIME_ORIGIN}", TIME_WIDTH)


def time_of(entry: str, start: int) -> str:
    return f"(CAST(SUBSTRING({entry}, {start + 1}, {TIME_WIDTH}) AS BIGINT) - {-TIME_ORIGIN})"


def label_of(label: str) -> dict[str, str]:
    after_place = 1 + TIME_WIDTH + PLACE_WIDTH + 1
    return {
        "truth": f"CAST(SUBSTRING({label}, {after_place}, {CLASS_WIDTH}) AS INT)",
        "label_weight": _optional_number(f"SUBSTRING({label}, {after_place + CLASS_WIDTH})"),
    }


def decision_of(prediction: str) -> dict[str, str]:
    after_class = f"SUBSTRING({prediction}, {_AFTER_PLACE + CLASS_WIDTH})"
    return {
        "predicted": f"CAST(SUBSTRING({prediction}, {_AFTER_PLACE}, {CLASS_WIDTH}) AS INT)",
        "score": _optional_number(f"SPLIT_INDEX({after_class}, '|', 0)"),
        "weight": _optional_number(f"SPLIT_INDEX({prediction}, '|', 1)"),
        "series": f"SUBSTRING({prediction}, POSITION('[' IN {prediction}))",
    }


def _optional_number(digits: str) -> str:
    return f"CAST(NULLIF({digits}, '') AS DOUBLE)"


def is_unanswered(prediction: str) -> str:
    return f"SUBSTRING({prediction}, {_AFTER_PLACE + CLASS_WIDTH}, 1) = '-'"


def answer_line(prediction: str) -> str:
    return f"'R' || SUBSTRING({prediction}, 2, {VARIANT_WIDTH + TIME_WIDTH + PLACE_WIDTH})"


def timed_lines(entry: str) -> str:
    """The lines that the search needs of an entry, each after its time."""
    time = f"SUBSTRING({entry}, {IDENTITY_WIDTH + 1}, {TIME_WIDTH})"
    by_time = f"{time} || 'Q' || {time} || SUBSTRING({entry}, 2, {VARIANT_WIDTH})"
    answer = when(f"NOT {is_unanswered(entry)}", f"{time} || {answer_line(entry)}")
    return (
        f"CASE WHEN {entry} > 'P' THEN CONCAT_WS(CHR(10), {time} || {entry}, {by_time}, {answer})\n"
        f"ELSE SUBSTRING({entry}, 2, {TIME_WIDTH}) || {entry} END"
    )


def stream_statements(config: Config, stream: Stream) -> list[str]:
    section = config.predictions if stream == Stream.PREDICTIONS else config.label_sources[0]
    paths = dict(section.fields.paths())
    if stream == Stream.PREDICTIONS:
        paths |= {f"segment_{n}": path for n, path in enumerate(config.segments)}
    elif weight := config.label_weight_path(0):
        paths["weight"] = weight
    texts = {f"{name}_text": sql.trimmed(sql.field(path)) for name, path in paths.items()}
    if paths.get("weight") == SENT_WEIGHT:  # few labels have it, and a search costs less than parsing
        is_there = f"POSITION({quote(SENT_WEIGHT)} IN body) > 0"
        texts["weight_text"] = sql.trimmed(when(is_there, sql.field(SENT_WEIGHT)))
    texts["id_text"] = f"COALESCE({sql.field(paths['id'], NO_IDS)}, '')"
    decision = "prediction" if stream == Stream.PREDICTIONS else "label"
    given = sql.field(paths[decision], sql.null_markers(config.label_space.indexes))
    texts[f"{decision}_text"] = f"LOWER({sql.trimmed(given)})"
    if stream == Stream.LABELS and config.label_sources[0].value:
        texts["label_text"] = text(quote(canonical(config.label_sources[0].value)))
    space, untimed = config.label_space, sql.is_marker("time_text", NULL_MARKERS)
    unlisted = space.other if space.other is not None and config.unknown_classes == "count" else sql.UNKNOWN
    parsed: dict[str, str] = {
        **ids.preparations("id_text"),
        "event_time": f"CASE WHEN {untimed} THEN arrival ELSE {sql.millis('time_text')} END",
        "given": sql.class_index(f"{decision}_text", space, unlisted),
        **{name: sql.number(f"{name}_text") for name in ("score", "weight") if name in paths},
    }
    every_path = [each for path in (*paths.values(), *section.where) for each in alternatives(path)]
    kept = "rowtime, arrival, place, body" + ", record_key" * any(path.startswith(KEY) for path in every_path)
    return [
        _table(config, stream, section, every_path),
        view(
            f"{stream}_records",
            "Tombstones, and what `where` leaves out, are dropped.",
            _records(config, stream, section),
        ),
        view(
            f"{stream}_texts",
            "The fields, as text.",
            computed(f"{stream}_records", kept, texts),
        ),
        view(
            f"{stream}_values",
            "The fields, as values.",
            computed(f"{stream}_texts", ", ".join([kept, *texts]), parsed),
        ),
        view(
            f"{stream}_events",
            "The id, in its normal form.",
            computed(f"{stream}_values", "*", {"id": ids.normal_form("id_text", paths["id"])}),
        ),
        view(
            f"{stream}_entries",
            "An entry for each accepted event, or else why not.",
            _entries(config, stream, paths),
        ),
    ]


def _table(config: Config, stream: Stream, section: PredictionStream | LabelStream, paths: list[str]) -> str:
    columns = ["body STRING"]
    settings = source_options(config, section.topic, stream) | {"value.format": "raw"}
    if any(path.startswith(KEY) for path in paths):
        columns.append("record_key STRING")
        settings |= {"key.format": "raw", "key.fields": "record_key", "value.fields-include": "EXCEPT_KEY"}
    if any(path.startswith(HEADER) for path in paths):
        columns.append("headers MAP<STRING, BYTES> METADATA VIRTUAL")
    columns += [
        "topic STRING METADATA VIRTUAL",
        "`partition` INT METADATA VIRTUAL",
        "`offset` BIGINT METADATA VIRTUAL",
        "rowtime TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL",
        "WATERMARK FOR rowtime AS rowtime",
    ]
    return (
        f"CREATE TEMPORARY TABLE {stream}_topic (\n  " + ",\n  ".join(columns) + f"\n) {options(settings)};"
    )


def _records(config: Config, stream: Stream, section: PredictionStream | LabelStream) -> str:
    rank = " ".join(f"WHEN {quote(topic)} THEN '{n:02}'" for n, topic in enumerate(config.stream_topics))
    partition, offset = (
        padded("`partition`", _SOURCE_WIDTH - 2),
        padded("`offset`", PLACE_WIDTH - _SOURCE_WIDTH),
    )
    place = f"CASE topic {rank} END || {partition} || {offset}"
    wanted = [
        sql.is_one_of(f"LOWER({sql.trimmed(sql.field(path, sql.null_markers(kept)))})", kept)
        + " OR (body IS NOT JSON OBJECT)" * sql.is_in_body(path)  # so that it is counted as malformed
        for path, kept in section.where.items()
    ]
    return (
        f"SELECT *,\n  {sql.epoch_millis('rowtime')} AS arrival,\n  {place} AS place\n"
        f"FROM {stream}_topic\nWHERE "
        + "\n  AND ".join(["body IS NOT NULL", *(f"({each})" for each in wanted)])
    )


def _nested(paths: dict[str, str], *fields: str) -> str:
    return " OR ".join(sql.is_nested(f"{name}_text", paths[name]) for name in fields)


def _weight(paths: dict[str, str]) -> tuple[str, Faults]:
    if "weight" not in paths:
        return "''", {}
    ambiguous = sql.matches("weight_text", "^[+]?[1-9][0-9]{0,2},[0-9]{3}$|%")
    unsound = f"NOT COALESCE(weight >= 0 AND weight <= {sql.double(MAX_WEIGHT)}, FALSE) OR {ambiguous}"
    if paths["weight"] == SENT_WEIGHT:
        is_given = f"NOT {sql.is_marker('weight_text', NULL_MARKERS)}"
        return f"COALESCE({text('weight')}, '')", {Reason.BAD_WEIGHT: f"{is_given} AND ({unsound})"}
    return text("weight"), {Reason.BAD_WEIGHT: unsound}


def _label_entry(config: Config, paths: dict[str, str]) -> tuple[str, Faults]:
    weight, bad_weight = _weight(paths)
    entry = f"'L' || {padded_time('event_time')} || place || {padded('given', CLASS_WIDTH)} || {weight}"
    faults: Faults = {}
    if config.ignore_labels and not config.label_sources[0].value:
        faults[_IGNORED] = sql.is_one_of("label_text", config.ignore_labels)
    return entry, faults | {Reason.BAD_LABEL: "given IS NULL OR given < 0"} | bad_weight


def _decision(config: Config, paths: dict[str, str]) -> tuple[str, Faults]:
    """An entry's class and score. A served class stands without its score, and no answer flags nothing."""
    space = config.label_space
    in_range = f"COALESCE(ABS(score - 0.5e0) <= {sql.double(0.5 + ROUNDING)}, FALSE)"
    flagged = f"GREATEST(score, 0e0) >= {sql.double(config.threshold_of(1))}"
    unanswered = f"given < 0 OR given IS NULL AND NOT {in_range}"
    decided = f"COALESCE(given, CASE WHEN {flagged} THEN 1 ELSE 0 END)"
    edge = f"CASE WHEN {in_range} THEN {text(sql.edge_below('score', EDGES.tolist()))} ELSE '' END"
    decision = (
        f"CASE WHEN {unanswered} THEN '{space.other or 0:0{CLASS_WIDTH}}{NO_ANSWER}'\n"
        f"ELSE {padded(decided, CLASS_WIDTH)} || {edge} END"
    )
    by_class = f"{_nested(paths, 'score')} OR {sql.matches('score_text', _OPENS_LIST)}"
    no_field = f"score_text = '' AND NOT {sql.is_present([paths['prediction'], paths['score']])}"
    undecided = no_field if space.binary else f"{in_range} OR {no_field}"
    refused = "given < 0" if config.unknown_classes == "reject" else f"given = {sql.STRUCTURE}"
    nested = _nested(paths, "prediction")
    return decision, {
        Reason.BAD_SCORE: f"given IS NULL AND NOT {in_range} AND (score IS NOT NULL OR {by_class})",
        Reason.BAD_PREDICTION: f"{refused} OR {nested} OR given IS NULL AND ({undecided})",
    }


def _prediction_entry(config: Config, paths: dict[str, str]) -> tuple[str, Faults]:
    fields = ["model", "version", *(f"segment_{n}" for n in range(len(config.segments)))]
    names = [
        f"CASE WHEN {sql.is_marker(f'{field}_text', NEVER_NAMES)} "
        f"THEN {text(quote(config.name if field == 'model' else ''))} ELSE {field}_text END"
        for field in fields
    ]
    too_long = " OR ".join(f"CHAR_LENGTH({field}_text) > {MAX_NAME_LENGTH}" for field in fields)
    variant = f"LEFT(MD5(JSON_ARRAY({', '.join(names[:2])})), {VARIANT_WIDTH})"
    (decision, faults), (weight, bad_weight) = _decision(config, paths), _weight(paths)
    entry = (
        f"'P' || {variant} || {padded_time('event_time')} || place\n  || {decision}\n"
        f"  || '|' || {weight} || '|' || JSON_ARRAY({', '.join(names)})"
    )
    return entry, faults | bad_weight | {Reason.BAD_SERIES: f"{too_long} OR {_nested(paths, *fields)}"}


def _entries(config: Config, stream: Stream, paths: dict[str, str]) -> str:
    entry, own = (_label_entry if stream == Stream.LABELS else _prediction_entry)(config, paths)
    join = config.join
    faults: Faults = {
        # An id that was found in the body shows that it parses.
        Reason.MALFORMED: "id = '' AND " * sql.is_in_body(paths["id"]) + "(body IS NOT JSON OBJECT)",
        Reason.BAD_ID: f"id = '' OR CHAR_LENGTH(id_text) > {MAX_ID_LENGTH}",
        **own,
        Reason.BAD_TIME: f"event_time IS NULL OR event_time < {EARLIEST_TIME} OR {_nested(paths, 'time')}",
        Reason.FUTURE: f"event_time > UNIX_TIMESTAMP() * 1000 + {MAX_AHEAD}",
        # State expires a whole id at a time, so a later event finds all that lies within `wait` of it.
        Reason.LATE: f"event_time < arrival - {join.retention - join.wait}",
    }
    fault = (
        "CASE\n" + "".join(f"  WHEN {test} THEN {text(quote(why))}\n" for why, test in faults.items()) + "END"
    )
    judged = computed(
        f"{stream}_events", "rowtime, arrival, place, id, event_time", {"fault": fault, "entry": entry}
    )
    return (
        f"SELECT rowtime, arrival, CAST(LEFT(place, {_SOURCE_WIDTH}) AS INT) AS source,\n"
        "  CASE WHEN fault IS NULL THEN id ELSE '' END AS id,\n"
        "  CASE WHEN fault IS NULL THEN entry END AS entry,\n"
        f"  {text(quote(stream))} AS `stream`, fault,\n"
        "  CASE WHEN fault IS NULL THEN event_time ELSE arrival END AS event_time\n"
        f"FROM (\n{judged}\n)" + f" WHERE fault IS DISTINCT FROM '{_IGNORED}'" * (_IGNORED in faults)
    )
