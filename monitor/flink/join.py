"""The job's second half: entries to deltas, as f(old + new) - f(old) for the id of each event.

There are two ways to judge an id's entries. The search works for any id: SQL has no loops, so it finds a
place in the sorted entries by sorting a probe in among them. State format 1 searches every id. Format 2 takes
a short way for a pair, an id with at most one prediction and one label, and searches only the crowded ids.
"""

from monitor.config import Config
from monitor.events import Reason
from monitor.flink.entries import IDENTITY_WIDTH, class_of, decision_of, padded_time, searchable, time_of
from monitor.flink.sql import (
    Computed,
    computed_by_unnest,
    computed_in_place,
    epoch_millis,
    quote,
    text,
    view,
    when,
)

MAX_EVENTS_AN_ID = 100  # each costs the square of their number, so a placeholder id would stall the job
_LANES = 4  # a busy counter is summed in this many parts, since one subtask could not take all its rows

_EVENT = "arrival, source, lane, progress, `stream`, fault, event_time"
_PREDICTION = "side = 'P'"
_LANE = f"MOD(ASCII(MD5(id)), {_LANES})"
_PROGRESS = f"CASE WHEN `stream` IS NULL THEN {epoch_millis('CURRENT_WATERMARK(rowtime)')} ELSE arrival END"
_SO_FAR = "OVER (PARTITION BY id ORDER BY proctime ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)"

_EVENTS = """\
SELECT *, PROCTIME() AS proctime FROM (
  SELECT * FROM predictions_entries
  UNION ALL SELECT * FROM labels_entries
  UNION ALL SELECT rowtime, 0, 0, '', blank, blank, blank, 0
    FROM (SELECT rowtime, CAST(NULL AS STRING) AS blank FROM heartbeat)
)"""

_ADMITTED = f"""\
SELECT rowtime, proctime, arrival, source, `stream`, event_time,
  CASE WHEN nth_event > {MAX_EVENTS_AN_ID} THEN '' ELSE id END AS id,
  CASE WHEN nth_event <= {MAX_EVENTS_AN_ID} THEN entry END AS entry,
  CASE WHEN nth_event > {MAX_EVENTS_AN_ID} THEN {text(quote(Reason.BAD_ID))} ELSE fault END AS fault
FROM (SELECT *, COUNT(entry) {_SO_FAR} AS nth_event FROM events)"""

_HISTORIES = f"SELECT *, LISTAGG(entry, U&'\\000A') {_SO_FAR} AS history\nFROM admitted"


def join_statements(config: Config) -> list[str]:
    """The views from both streams' entries to `deltas`."""
    judging = _searching_every_id if config.join.flink_state_format == 1 else _pair_statements
    return [
        view("events", "The heartbeat moves the watermark on while the topics are idle.", _EVENTS),
        *judging(config.join.wait),
        view("deltas", "What each counts for.", _deltas(config)),
    ]


def _searching_every_id(wait: int) -> list[str]:
    return [
        view("admitted", "An id that comes too often is no id.", _ADMITTED),
        view(
            "histories",
            "The job's lasting state: each id's entries, in the order in which they came.",
            _HISTORIES,
        ),
        *_search_statements("judged", wait, computed_by_unnest),
    ]


_STATES = f"""\
SELECT arrival, source, `stream`, fault, event_time, sign, ARRAY_SORT(SPLIT(lines, CHR(10))) AS entries,
  {_LANE} AS lane,
  {_PROGRESS} AS progress
FROM (
  SELECT *,
    ARRAY[
      ROW(1, CASE WHEN entry IS NULL THEN {text("'E'")} ELSE 'E' || CHR(10) || history END),
      ROW(-1, LEFT(history, CHAR_LENGTH(history) - CHAR_LENGTH(entry) - 1))
    ] AS states
  FROM histories
) CROSS JOIN UNNEST(states) AS one_state (sign, lines)
WHERE lines <> ''"""

# Lines are compared, and not cut, to find their first letter: Flink counts every character before it cuts.
_LINES = f"""\
SELECT {_EVENT}, sign, entries, line
FROM states CROSS JOIN UNNEST(entries) AS item (line)
WHERE line < 'Q'"""


def _place_of(probe: str) -> str:
    return f"ARRAY_POSITION(ARRAY_SORT(ARRAY_APPEND(entries, {probe})), {probe})"


def _search_statements(name: str, wait: int, computed: Computed) -> list[str]:
    """Views from `histories`, which has each event with its id's entries so far, to one of this name."""
    elements = {
        "side": "CASE WHEN line < 'L' THEN 'E' WHEN line < 'P' THEN 'L' ELSE 'P' END",
        "own_time": (
            f"CASE WHEN line > 'P' THEN {time_of('line', IDENTITY_WIDTH)}"
            f" WHEN line > 'L' THEN {time_of('line', 1)} END"
        ),
    }
    partners = "CASE side WHEN 'P' THEN 'L' ELSE 'Q' END"
    # The first probe sorts before every entry of its own time, and the second after.
    earliest = f"{partners} || {padded_time(f'own_time - {wait}')}"
    latest = f"{partners} || {padded_time(f'own_time + {wait}')} || '~'"
    searched = {
        "first_partner": when("side <> 'E'", _place_of(earliest)),
        "past_partners": when("side <> 'E'", _place_of(latest)),
        "previous": when(_PREDICTION, "entries[ARRAY_POSITION(entries, line) - 1]"),
    }
    labelled = f"{_PREDICTION} AND past_partners > first_partner"
    judged = {
        "duplicate": (
            # The entries are sorted, so this one is of the same model and version.
            f"CASE WHEN previous > LEFT(line, {IDENTITY_WIDTH})"
            f" THEN own_time - {time_of('previous', IDENTITY_WIDTH)} <= {wait} ELSE FALSE END"
        ),
        "labelled_at": when(labelled, time_of("entries[first_partner]", 1)),
        "truth": when(labelled, class_of("entries[past_partners - 1]")),
        **{name: when(_PREDICTION, value) for name, value in decision_of("line").items()},
    }
    kept = f"{_EVENT}, sign, side, own_time"
    return [
        view(
            "states",
            "The id with this event, to add, and without it, to subtract. E is the event itself.",
            _STATES,
        ),
        view("entry_lines", "One row for each entry of each state.", _LINES),
        view(
            "elements",
            "Its kind and time.",
            computed("entry_lines", f"{_EVENT}, sign, entries, line", elements),
        ),
        view(
            "searched",
            "The range of partners within `wait`.",
            computed("elements", f"{kept}, entries, line", searched),
        ),
        view(
            name,
            "What is true of each.",
            computed("searched", f"{kept}, past_partners > first_partner AS matched", judged),
        ),
    ]


_COUNTED = f"""\
SELECT *,
  COUNT(CASE WHEN entry > 'P' THEN 1 END) {_SO_FAR} AS predictions,
  COUNT(CASE WHEN entry < 'P' THEN 1 END) {_SO_FAR} AS labels,
  FIRST_VALUE(CASE WHEN entry > 'P' THEN entry END) {_SO_FAR} AS first_prediction,
  FIRST_VALUE(CASE WHEN entry < 'P' THEN entry END) {_SO_FAR} AS first_label
FROM events"""

_WITHIN_LIMIT = f"predictions + labels <= {MAX_EVENTS_AN_ID}"
_CROWDED = f"(predictions > 1 OR labels > 1) AND {_WITHIN_LIMIT}"


def _pair_statements(wait: int) -> list[str]:
    """Views from `events` to `judged`."""
    judged = (
        f"{_EVENT}, sign, side, own_time, matched, duplicate, labelled_at, truth, predicted, score, series"
    )
    return [
        view("counted", "The lasting state of every id: its first entry of each stream.", _COUNTED),
        *_uncrowded_statements(wait),
        view("histories", "The lasting state of a crowded id: its entries, as they came.", _histories()),
        *_search_statements("judged_crowds", wait, computed_in_place),
        view(
            "judged",
            "E is the event itself. A sign of -1 marks what was true before it.",
            f"SELECT {judged} FROM judged_pairs\nUNION ALL SELECT {judged} FROM judged_crowds",
        ),
    ]


def _uncrowded_statements(wait: int) -> list[str]:
    values = {
        "lane": _LANE,
        "progress": _PROGRESS,
        "is_prediction": when(_WITHIN_LIMIT, "entry > 'P'"),
        "predicted_at": time_of("first_prediction", IDENTITY_WIDTH),
        "labelled_at": time_of("first_label", 1),
        "label": class_of("first_label"),
    }
    decision = decision_of("first_prediction")
    uncrowded = f"(SELECT * FROM counted WHERE NOT ({_CROWDED}))"
    fault = f"CASE WHEN {_WITHIN_LIMIT} THEN fault ELSE {text(quote(Reason.BAD_ID))} END AS fault"
    met = f"is_prediction IS NOT NULL AND COALESCE(ABS(predicted_at - labelled_at) <= {wait}, FALSE)"
    # Change 0 is the event, 1 its own entry or the pair that it completes, and 2 its partner while alone.
    judged = f"""\
SELECT {_EVENT}, sign, side, matched, FALSE AS duplicate,
  CASE side WHEN 'P' THEN predicted_at WHEN 'L' THEN labelled_at END AS own_time,
  labelled_at, {when("matched", "label")} AS truth,
  {", ".join(f"{when(_PREDICTION, name)} AS {name}" for name in decision)}
FROM (
  SELECT *, CASE nth WHEN 2 THEN -1 ELSE 1 END AS sign, nth = 1 AND met AS matched,
    CASE WHEN nth = 0 THEN 'E'
      WHEN nth = 1 AND (met OR is_prediction) OR nth = 2 AND NOT is_prediction THEN 'P' ELSE 'L' END AS side
  FROM (
    SELECT *,
      CASE WHEN met THEN ARRAY[0, 1, 2]
        WHEN is_prediction IS NULL THEN ARRAY[0] ELSE ARRAY[0, 1] END AS changes
    FROM (SELECT *, {met} AS met FROM pairs)
  ) CROSS JOIN UNNEST(changes) AS one_change (nth)
)"""
    return [
        view(
            "pairs",
            "Events whose id is not crowded, and rejected ones. An id that comes too often is no id.",
            computed_in_place(
                uncrowded, f"arrival, source, `stream`, event_time, {fault}", values | decision
            ),
        ),
        view("judged_pairs", "An event that meets its partner takes back the partner's count.", judged),
    ]


def _histories() -> str:
    crowded_now = (
        "CASE WHEN entry > 'P' THEN predictions = 2 AND labels < 2 ELSE labels = 2 AND predictions < 2 END"
    )
    with_pair = f"CONCAT_WS(CHR(10), {searchable('first_prediction')}, first_label, {searchable('entry')})"
    return f"""\
SELECT *, LISTAGG(added, U&'\\000A') {_SO_FAR} AS history
FROM (
  SELECT id, rowtime, proctime, arrival, source, `stream`, fault, event_time,
    {searchable("entry")} AS entry,
    CASE WHEN {crowded_now} THEN {with_pair} ELSE {searchable("entry")} END AS added
  FROM counted WHERE {_CROWDED}
)"""


def _deltas(config: Config) -> str:
    join = config.join
    after_wait = join.settle == "after_wait"
    settled = f"own_time + {join.wait}" if after_wait else "GREATEST(own_time, labelled_at)"
    truth = "COALESCE(truth, 0)" if join.unlabelled == "negative" else "truth"
    kind = f"""CASE
        WHEN side = 'E' AND `stream` IS NULL THEN {text("'progress'")}
        WHEN side = 'E' AND fault IS NULL THEN 'read'
        WHEN side = 'E' THEN 'rejected'
        WHEN side = 'L' AND NOT matched THEN 'unmatched_label'
        WHEN side = 'L' THEN NULL
        WHEN duplicate THEN 'duplicate'
        WHEN matched THEN 'labelled'
        ELSE 'unlabelled'
      END"""
    unscored = "duplicate" if after_wait else "duplicate OR matched"
    return f"""\
SELECT kind, at_time, series, predicted, actual, kept_score AS score, sign, arrival, progress,
  CASE WHEN side = 'E' THEN `stream` END AS `stream`, CASE WHEN kind = 'rejected' THEN fault END AS reason,
  CASE WHEN kind = 'behind' THEN source ELSE lane END AS lane, PROCTIME() AS proctime
FROM (
  SELECT *, ARRAY[
    ROW(
      {kind},
      COALESCE(own_time, event_time), CAST(NULL AS INT), CASE WHEN NOT ({unscored}) THEN score END
    ),
    ROW(
      CASE
        WHEN side = 'P' AND NOT duplicate AND {truth} IS NOT NULL THEN {text("'outcome'")}
        WHEN side = 'E' AND `stream` IS NOT NULL THEN 'behind'
      END,
      COALESCE({settled}, 0), CASE WHEN side = 'P' THEN {truth} END, score
    )
  ] AS counted FROM judged
) CROSS JOIN UNNEST(counted) AS delta (kind, at_time, actual, kept_score)
WHERE kind IS NOT NULL"""
