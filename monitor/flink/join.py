"""The job's second half: entries to deltas, as f(old + new) - f(old) for the id of each event.

There are two ways to judge an id's entries. The search works for any id: SQL has no loops, so it finds a
place in the sorted entries by sorting a probe in among them. State format 1 searches every id. Format 2 takes
a short way for a pair, an id with at most one prediction and one label, and searches only the crowded ids.
"""

from monitor.config import Config
from monitor.events import Reason
from monitor.flink.entries import (
    IDENTITY_WIDTH,
    TIME_WIDTH,
    class_of,
    decision_of,
    padded_time,
    searchable,
    time_of,
)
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


def _place_of(prefix: str, time: str) -> str:
    """The place of the first entry with this prefix at or after this time, or else of what follows them."""
    probe = f"{prefix} || {padded_time(time)}"
    return f"ARRAY_POSITION(ARRAY_SORT(ARRAY_APPEND(entries, {probe})), {probe})"


def _label_time(place: str) -> str:
    """NULL if the entry at this place is no label."""
    return when(f"entries[{place}] > 'L' AND entries[{place}] < 'P'", time_of(f"entries[{place}]", 1))


_NEXT_LABEL_AT, _LABEL_BEFORE_AT = _label_time("next_label"), _label_time("next_label - 1")
_IDENTITY = f"LEFT(line, {IDENTITY_WIDTH})"


def _time_if_same_variant(entry: str) -> str:
    return when(f"LEFT({entry}, {IDENTITY_WIDTH}) = {_IDENTITY}", time_of(entry, IDENTITY_WIDTH))


def _search_statements(name: str, wait: int, computed: Computed) -> list[str]:
    """Views from `histories`, which has each event with its id's entries so far, to one of this name.

    Each view is an operator, so with one more or fewer, no savepoint would resume.
    """
    own_time = (
        f"CASE WHEN line > 'P' THEN {time_of('line', IDENTITY_WIDTH)}"
        f" WHEN line > 'L' THEN {time_of('line', 1)} END"
    )
    elements = {
        "side": "CASE WHEN line < 'L' THEN 'E' WHEN line < 'P' THEN 'L' ELSE 'P' END",
        "own_time": own_time,
        "previous": when("line > 'P'", "entries[ARRAY_POSITION(entries, line) - 1]"),
        # The first label from a prediction on, or from `wait` before a label on.
        "next_label": when(
            "line > 'L'", _place_of("'L'", f"{own_time} - CASE WHEN line > 'P' THEN 0 ELSE {wait} END")
        ),
    }
    searched = _prediction_searches(wait) | _label_searches(wait)
    first_at = _label_time("first_scoring")
    labelled = f"COALESCE({first_at} <= own_time + {wait}, FALSE)"
    too_late = f"own_time + {wait + 1}"
    past_labels = _place_of(
        "'L'", f"LEAST({too_late}, COALESCE({_time_if_same_variant('successor')}, {too_late}))"
    )
    judged = {
        "matched": f"CASE WHEN side = 'L' THEN {_label_scores()} ELSE {labelled} END",
        "labelled_at": when(labelled, first_at),
        "truth": when(labelled, class_of(f"entries[{past_labels} - 1]")),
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
            "Its kind, time and neighbours.",
            computed("entry_lines", f"{_EVENT}, sign, entries, line", elements),
        ),
        view(
            "searched",
            "Where its partners lie.",
            computed("elements", f"{kept}, entries, line", searched),
        ),
        view(name, "What is true of each.", computed("searched", f"{kept}, duplicate", judged)),
    ]


def _prediction_searches(wait: int) -> dict[str, str]:
    """The rules of `monitor.engine.join.matching`, from a prediction's neighbours alone."""
    previous_at = _time_if_same_variant("previous")
    repeats = f"own_time - {previous_at} <= {wait} AND COALESCE({_LABEL_BEFORE_AT} < {previous_at}, TRUE)"
    reaches = f"{_NEXT_LABEL_AT} <= own_time + {wait}"
    first_to_reach = f"COALESCE({reaches} AND {_NEXT_LABEL_AT} > {previous_at} + {wait}, FALSE)"
    # A label that an earlier prediction could take is not early for this one.
    earliest = f"own_time - {wait}"
    earliest = f"LEAST(own_time, GREATEST({earliest}, COALESCE({previous_at} + {wait + 1}, {earliest})))"
    # Repeats up to its next label are duplicates, so the first one after that label takes over.
    successor = _place_of(_IDENTITY, f"{_NEXT_LABEL_AT} + 1")
    return {
        "duplicate": f"CASE WHEN {repeats} THEN NOT {first_to_reach} ELSE FALSE END",
        "first_scoring": when(_PREDICTION, _place_of("'L'", earliest)),
        "successor": when(f"{_PREDICTION} AND {reaches}", f"entries[{successor}]"),
    }


def _label_searches(wait: int) -> dict[str, str]:
    """Places among the lines Q, which part the predictions near a label into four spans:

        q_older   q_near        q_renewed   q_later   q_past
        | older   | near        | renewed   | later   |
                  - wait        an earlier  the       + wait
                                label       label

    The earlier label is the first within `wait`. The older predictions are those whose next label it is, and
    that reach it. Without such a label, only the two ends of `wait` are needed.
    """
    reaching = f"{_NEXT_LABEL_AT} - {wait}"
    ends = {"q_near": f"own_time - {wait}", "q_past": f"own_time + {wait + 1}"}
    parts = {
        "q_older": f"GREATEST({reaching}, COALESCE({_LABEL_BEFORE_AT} + 1, {reaching}))",
        "q_renewed": f"{_NEXT_LABEL_AT} + 1",
        "q_later": "own_time + 1",
    }
    return {
        name: when(needed, _place_of("'Q'", time))
        for needed, times in (("side = 'L'", ends), (f"side = 'L' AND {_NEXT_LABEL_AT} < own_time", parts))
        for name, time in times.items()
    }


def _label_scores() -> str:
    """Whether a label scores any prediction, by the spans of `_label_searches`.

    A near prediction is a duplicate if its variant has an older one. The label is early for a later one only
    if its variant has no near one.
    """
    older, near, later = (
        f"ARRAY_JOIN(ARRAY_SLICE(entries, {start}, {stop} - 1), '')"
        for start, stop in (("q_older", "q_near"), ("q_near", "q_renewed"), ("q_later", "q_past"))
    )
    return (
        "CASE WHEN q_older IS NULL THEN q_past > q_near WHEN q_later > q_renewed THEN TRUE\n"
        f"ELSE {_has_other_variant(near, older)}\nOR {_has_other_variant(later, near)} END"
    )


def _has_other_variant(lines: str, others: str) -> str:
    """Whether some of these lines Q has a variant that none of the others has."""
    head = f"Q[0-9]{{{TIME_WIDTH}}}"
    return f"REGEXP({lines} || '/' || {others}, '{head}([0-9a-f]*+)[^/]*+/(?!.*{head}\\1(Q|$))')"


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
