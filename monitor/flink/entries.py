"""The job's first half: topics to entries.

An entry is a line of fixed-width text, so that sorting an id's entries orders them by time and place:

    L time place class
    P variant time place class score|series
    Q time variant               (a prediction again, ordered by time, for the search)

A line Q from an older savepoint has no variant.
"""

from monitor.config import Config
from monitor.config.classes import canonical
from monitor.config.streams import LabelStream, PredictionStream, alternatives
from monitor.decode.parsing import HEADER, KEY
from monitor.decode.values import MAX_ID_LENGTH, MAX_NAME_LENGTH
from monitor.events import Reason, Stream
from monitor.flink import sql
from monitor.flink.connector import source_options
from monitor.flink.sql import Computed, options, quote, text, view
from monitor.scores import EDGES
from monitor.units import EARLIEST_TIME, MAX_AHEAD

TIME_WIDTH, PLACE_WIDTH, VARIANT_WIDTH, CLASS_WIDTH = 14, 22, 16, 3
_SOURCE_WIDTH = 7  # the part of a place that names the topic and partition
IDENTITY_WIDTH = 1 + VARIANT_WIDTH
_AFTER_PLACE = IDENTITY_WIDTH + TIME_WIDTH + PLACE_WIDTH + 1
TIME_ORIGIN = 2 * EARLIEST_TIME  # keeps every time positive, even less `wait`


def padded(number: str, width: int) -> str:
    return f"LPAD(CAST({number} AS STRING), {width}, '0')"


def padded_time(millis: str) -> str:
    return padded(f"{millis} + {-TIME_ORIGIN}", TIME_WIDTH)


def time_of(entry: str, start: int) -> str:
    return f"(CAST(SUBSTRING({entry}, {start + 1}, {TIME_WIDTH}) AS BIGINT) - {-TIME_ORIGIN})"


def class_of(label: str) -> str:
    return f"CAST(RIGHT({label}, {CLASS_WIDTH}) AS INT)"


def decision_of(prediction: str) -> dict[str, str]:
    after_class = f"SUBSTRING({prediction}, {_AFTER_PLACE + CLASS_WIDTH})"
    return {
        "predicted": f"CAST(SUBSTRING({prediction}, {_AFTER_PLACE}, {CLASS_WIDTH}) AS INT)",
        "score": f"CAST(NULLIF(SPLIT_INDEX({after_class}, '|', 0), '') AS DOUBLE)",
        "series": f"SUBSTRING({prediction}, POSITION('|' IN {prediction}) + 1)",
    }


def searchable(entry: str) -> str:
    """The entry, with a line Q after it if it is a prediction."""
    time = f"SUBSTRING({entry}, {IDENTITY_WIDTH + 1}, {TIME_WIDTH})"
    by_time = f"CHR(10) || 'Q' || {time} || SUBSTRING({entry}, 2, {VARIANT_WIDTH})"
    return f"CASE WHEN {entry} > 'P' THEN {entry} || {by_time} ELSE {entry} END"


def stream_statements(config: Config, stream: Stream, computed: Computed) -> list[str]:
    section = config.predictions if stream == Stream.PREDICTIONS else config.label_sources[0]
    paths = dict(section.fields.paths())
    if stream == Stream.PREDICTIONS:
        paths |= {f"segment_{n}": path for n, path in enumerate(config.segments)}
    texts = {f"{name}_text": sql.trimmed(sql.field(path)) for name, path in paths.items()}
    texts["id_text"] = f"COALESCE({sql.field(paths['id'])}, '')"
    decision = "prediction" if stream == Stream.PREDICTIONS else "label"
    texts[f"{decision}_text"] = f"LOWER({texts[f'{decision}_text']})"
    if stream == Stream.LABELS and config.label_sources[0].value:
        texts["label_text"] = text(quote(canonical(config.label_sources[0].value)))
    parsed = {
        "id": sql.event_id("id_text", paths["id"]),
        "event_time": f"CASE WHEN time_text = '' THEN arrival ELSE {sql.millis('time_text')} END",
        "given": sql.class_index(f"{decision}_text", config.label_space),
    }
    if stream == Stream.PREDICTIONS:
        parsed["score"] = sql.score("score_text")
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
            f"{stream}_entries",
            "An entry for each accepted event, or else why not.",
            _entries(config, stream, paths, computed),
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
        sql.is_one_of(f"LOWER({sql.trimmed(sql.field(path))})", kept)
        + " OR (body IS NOT JSON OBJECT)" * sql.is_in_body(path)  # so that it is counted as malformed
        for path, kept in section.where.items()
    ]
    return (
        f"SELECT *,\n  {sql.epoch_millis('rowtime')} AS arrival,\n  {place} AS place\n"
        f"FROM {stream}_topic\nWHERE "
        + "\n  AND ".join(["body IS NOT NULL", *(f"({each})" for each in wanted)])
    )


def _entries(config: Config, stream: Stream, paths: dict[str, str], computed: Computed) -> str:
    def nested(*fields: str) -> str:
        return " OR ".join(sql.is_nested(f"{name}_text", paths[name]) for name in fields)

    faults = {
        # An id that was found in the body shows that it parses.
        Reason.MALFORMED: "id = '' AND " * sql.is_in_body(paths["id"]) + "(body IS NOT JSON OBJECT)",
        Reason.BAD_ID: f"id = '' OR CHAR_LENGTH(id) > {MAX_ID_LENGTH}",
    }
    when = padded_time("event_time")
    if stream == Stream.LABELS:
        faults[Reason.BAD_LABEL] = "given IS NULL OR given < 0"
        entry = f"'L' || {when} || place || {padded('given', CLASS_WIDTH)}"
    else:
        segments = [f"segment_{n}" for n in range(len(config.segments))]
        names = [
            f"CASE WHEN model_text = '' THEN {quote(config.name)} ELSE model_text END",
            "version_text",
            *(f"{segment}_text" for segment in segments),
        ]
        threshold = sql.double(config.threshold_of(1))
        scored = f"CASE WHEN score >= {threshold} THEN 1 WHEN score >= 0 THEN 0 END"
        decided = f"COALESCE(given, {scored})" if config.label_space.binary else "given"
        faults[Reason.BAD_SCORE] = f"NOT (score >= 0 AND score <= 1) OR {nested('score')}"
        faults[Reason.BAD_PREDICTION] = f"COALESCE({decided}, -1) < 0 OR {nested('prediction')}"
        too_long = " OR ".join(f"CHAR_LENGTH({name}) > {MAX_NAME_LENGTH}" for name in names)
        faults[Reason.BAD_SERIES] = f"{too_long} OR {nested('model', 'version', *segments)}"
        edge = f"CASE WHEN score IS NULL THEN '' ELSE {text(sql.bin_edge('score', EDGES.tolist()))} END"
        variant = f"LEFT(MD5(JSON_ARRAY({', '.join(names[:2])})), {VARIANT_WIDTH})"
        entry = (
            f"'P' || {variant} || {when} || place\n"
            f"  || {padded(decided, CLASS_WIDTH)}\n  || {edge}\n"
            f"  || '|' || JSON_ARRAY({', '.join(names)})"
        )
        if config.join.flink_state_format == 1:  # it searches every id
            entry += f" || CHR(10) || 'Q' || {when} || {variant}"
    faults[Reason.BAD_TIME] = f"event_time IS NULL OR event_time < {EARLIEST_TIME} OR {nested('time')}"
    faults[Reason.FUTURE] = f"event_time > UNIX_TIMESTAMP() * 1000 + {MAX_AHEAD}"
    faults[Reason.LATE] = f"event_time < arrival - {config.join.grace}"
    fault = (
        "CASE\n" + "".join(f"  WHEN {test} THEN {text(quote(why))}\n" for why, test in faults.items()) + "END"
    )
    judged = computed(
        f"{stream}_values", "rowtime, arrival, place, id, event_time", {"fault": fault, "entry": entry}
    )
    return (
        f"SELECT rowtime, arrival, CAST(LEFT(place, {_SOURCE_WIDTH}) AS INT) AS source,\n"
        "  CASE WHEN fault IS NULL THEN id ELSE '' END AS id,\n"
        "  CASE WHEN fault IS NULL THEN entry END AS entry,\n"
        f"  {text(quote(stream))} AS `stream`, fault,\n"
        "  CASE WHEN fault IS NULL THEN event_time ELSE arrival END AS event_time\n"
        f"FROM (\n{judged}\n)"
    )
