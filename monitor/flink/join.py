"""The job's second half: entries to deltas, as f(old + new) - f(old) for the id of each event.

A pair, an id with at most one prediction and one label, takes a comparison of two times. Any other id is
crowded, and its entries are searched: SQL has no loops, so a place in them is found by sorting a probe in.
"""

from monitor.config import Config
from monitor.events import Reason
from monitor.flink.entries import (
    IDENTITY_WIDTH,
    NO_ANSWER,
    TIME_WIDTH,
    answer_line,
    decision_of,
    is_unanswered,
    label_of,
    padded_time,
    time_of,
    timed_lines,
)
from monitor.flink.sql import computed, edge_below, epoch_millis, quote, text, view, when, without
from monitor.scores import AGE_EDGES

KEPT_EVENTS = 100  # of one id; each costs the square of those near it, so a placeholder would stall the job
_REACH = 3  # waits; what an event changes rests on no entry that is further from it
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

_COUNTED = f"""\
SELECT *,
  COUNT(CASE WHEN entry > 'P' THEN 1 END) {_SO_FAR} AS predictions,
  COUNT(CASE WHEN entry < 'P' THEN 1 END) {_SO_FAR} AS labels,
  FIRST_VALUE(CASE WHEN entry > 'P' THEN entry END) {_SO_FAR} AS first_prediction,
  FIRST_VALUE(CASE WHEN entry < 'P' THEN entry END) {_SO_FAR} AS first_label,
  MAX(event_time) {_SO_FAR} AS newest
FROM events"""

_CROWDED = "(predictions > 1 OR labels > 1)"
_JUDGED = (
    f"{_EVENT}, sign, side, own_time, matched, duplicate, labelled_at, truth, label_weight,\n"
    "  predicted, score, weight, series"
)


def join_statements(config: Config) -> list[str]:
    """The views from both streams' entries to `deltas`."""
    wait = config.join.wait
    return [
        view("events", "The heartbeat moves the watermark on while the topics are idle.", _EVENTS),
        view("counted", "The lasting state of every id: its first entry of each stream.", _COUNTED),
        *_pair_statements(wait),
        *_history_statements(wait),
        *_search_statements(wait),
        view(
            "judged",
            "E is the event itself. A sign of -1 marks what was true before it.",
            f"SELECT {_JUDGED} FROM judged_pairs\nUNION ALL SELECT {_JUDGED} FROM judged_crowds",
        ),
        view("deltas", "What each counts for.", _deltas(config)),
    ]


def _history_statements(wait: int) -> list[str]:
    """Views from `counted` to `states`, which has the entries near each event of a crowded id."""
    reach = _REACH * wait
    fits = f"COALESCE(forgotten < event_time - {reach}, TRUE)"
    crowded_now = (
        "CASE WHEN entry > 'P' THEN predictions = 2 AND labels < 2 ELSE labels = 2 AND predictions < 2 END"
    )
    pair = f"CONCAT_WS(CHR(10), {timed_lines('first_prediction')}, {timed_lines('first_label')})"
    # CHR(1) starts an id's history, since that of an id which has expired may linger.
    admitted = f"""\
SELECT proctime, arrival, source, `stream`, event_time,
  CASE WHEN {fits} THEN id ELSE '' END AS id,
  {when(f"NOT {fits}", text(quote(Reason.BAD_ID)))} AS fault,
  {when(fits, timed_lines("entry"))} AS own_lines,
  CASE WHEN {crowded_now} THEN CHR(1) || {pair} || CHR(10) ELSE '' END AS pair_lines
FROM (
  SELECT *, LAG(newest, {KEPT_EVENTS}) OVER (PARTITION BY id ORDER BY proctime) AS forgotten
  FROM counted WHERE {_CROWDED}
)"""
    histories = f"""\
SELECT *, LISTAGG(pair_lines || own_lines, U&'\\000A') OVER (
  PARTITION BY id ORDER BY proctime ROWS BETWEEN {KEPT_EVENTS - 1} PRECEDING AND CURRENT ROW
) AS history
FROM admitted"""
    before = without("LEFT(history, CHAR_LENGTH(history) - CHAR_LENGTH(own_lines))", r"(?s)^.*\x01")
    start, stop = (f"{padded_time(f'event_time + {offset}')} || CHR(2)" for offset in (-reach, reach + 1))
    by_time = f"ARRAY_JOIN(ARRAY_SORT(SPLIT({before} || {start} || CHR(10) || {stop}, CHR(10))), CHR(10))"
    nearby = {"lane": _LANE, "near": when("own_lines IS NOT NULL", f"SPLIT_INDEX({by_time}, CHR(2), 1)")}
    untimed = without("lines", rf"(?<=\n)[0-9]{{{TIME_WIDTH}}}")
    states = f"""\
SELECT {_EVENT}, sign, ARRAY_SORT(SPLIT({untimed}, CHR(10))) AS entries
FROM (
  SELECT *, ARRAY[ROW(1, 'E' || COALESCE(near || CHR(10) || own_lines, '')), ROW(-1, near)] AS states
  FROM nearby
) CROSS JOIN UNNEST(states) AS one_state (sign, lines)
WHERE lines <> ''"""
    kept = "arrival, source, arrival AS progress, `stream`, fault, event_time, own_lines"
    return [
        view("admitted", "An event is refused if it could bear on one that is no longer kept.", admitted),
        view("histories", "The lasting state of a crowded id: its latest entries, as they came.", histories),
        view("nearby", "Those that the event can bear on.", computed("histories", kept, nearby)),
        view("states", "The id with this event, to add, and without it, to subtract.", states),
    ]


# Lines are compared, and not cut, to find their first letter: Flink counts every character before it cuts.
_LINES = f"""\
SELECT {_EVENT}, sign, entries, line
FROM states CROSS JOIN UNNEST(entries) AS item (line)
WHERE line <> '' AND line < 'Q'"""


def _place_of(prefix: str, time: str) -> str:
    """The place of the first entry with this prefix at or after this time, or else of what follows them."""
    return _sorted_place(f"{prefix} || {padded_time(time)}")


def _sorted_place(probe: str) -> str:
    return f"ARRAY_POSITION(ARRAY_SORT(ARRAY_APPEND(entries, {probe})), {probe})"


def _label_time(place: str) -> str:
    """NULL if the entry at this place is no label."""
    return when(f"entries[{place}] > 'L' AND entries[{place}] < 'P'", time_of(f"entries[{place}]", 1))


_NEXT_LABEL_AT, _LABEL_BEFORE_AT = _label_time("next_label"), _label_time("next_label - 1")
_IDENTITY = f"LEFT(line, {IDENTITY_WIDTH})"


def _time_if_same_variant(entry: str) -> str:
    return when(f"LEFT({entry}, {IDENTITY_WIDTH}) = {_IDENTITY}", time_of(entry, IDENTITY_WIDTH))


def _answer_time(place: str) -> str:
    """NULL unless the entry at this place is an answer of the same variant."""
    entry = f"entries[{place}]"
    same_variant = f"LEFT({entry}, {IDENTITY_WIDTH}) = LEFT({answer_line('line')}, {IDENTITY_WIDTH})"
    return when(same_variant, time_of(entry, IDENTITY_WIDTH))


def _search_statements(wait: int) -> list[str]:
    """Views from `states` to `judged_crowds`."""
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
        "last_label": when(f"{_PREDICTION} AND {labelled}", f"entries[{past_labels} - 1]"),
        **{name: when(_PREDICTION, value) for name, value in decision_of("line").items()},
    }
    kept = f"{_EVENT}, sign, side, own_time"
    return [
        view("entry_lines", "One row for each entry of each state.", _LINES),
        view(
            "elements",
            "Its kind, time and neighbours.",
            computed("entry_lines", f"{_EVENT}, sign, entries, line", elements),
        ),
        view(
            "attempts",
            "Which failed attempts an answer replaces.",
            computed("elements", f"{kept}, entries, line, next_label", _retries(wait)),
        ),
        view(
            "searched",
            "Where its partners lie.",
            computed("attempts", f"{kept}, entries, line", searched),
        ),
        view("decided", "What is true of each.", computed("searched", f"{kept}, duplicate", judged)),
        view("judged_crowds", "And of its label.", computed("decided", "*", label_of("last_label"))),
    ]


def _retries(wait: int) -> dict[str, str]:
    """A prediction with no answer is a duplicate if one follows within `wait`, and before any label.

    The answer then takes the last prediction before those for its previous one.
    """
    among_answers = _sorted_place(answer_line("line"))
    deadline = f"LEAST(own_time + {wait}, COALESCE({_NEXT_LABEL_AT}, own_time + {wait}))"
    replaces_from = f"GREATEST(own_time - {wait}, COALESCE({_LABEL_BEFORE_AT} + 1, own_time - {wait}))"
    too_early = _time_if_same_variant(f"entries[{_place_of(_IDENTITY, replaces_from)} - 1]")
    answered_at = _answer_time(f"{among_answers} - 1")
    failed = f"{_PREDICTION} AND {is_unanswered('line')}"
    return {
        "retried": when(failed, f"{_answer_time(among_answers)} <= {deadline}"),
        "previous_at": (
            f"CASE WHEN {is_unanswered('previous')} AND NOT {is_unanswered('line')}\n"
            f"THEN ARRAY_MAX(ARRAY[{too_early}, {answered_at}]) ELSE {_time_if_same_variant('previous')} END"
        ),
    }


def _prediction_searches(wait: int) -> dict[str, str]:
    """The rules of `monitor.engine.join.matching`, from a prediction's neighbours alone."""
    repeats = f"own_time - previous_at <= {wait} AND COALESCE({_LABEL_BEFORE_AT} < previous_at, TRUE)"
    reaches = f"{_NEXT_LABEL_AT} <= own_time + {wait}"
    first_to_reach = f"COALESCE({reaches} AND {_NEXT_LABEL_AT} > previous_at + {wait}, FALSE)"
    # A label that an earlier prediction could take is not early for this one.
    earliest = f"own_time - {wait}"
    earliest = f"LEAST(own_time, GREATEST({earliest}, COALESCE(previous_at + {wait + 1}, {earliest})))"
    # Repeats up to its next label are duplicates, so the first one after that label takes over.
    successor = _place_of(_IDENTITY, f"{_NEXT_LABEL_AT} + 1")
    return {
        "duplicate": f"CASE WHEN retried THEN TRUE WHEN {repeats} THEN NOT {first_to_reach} ELSE FALSE END",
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


def _pair_statements(wait: int) -> list[str]:
    """Views from `counted` to `judged_pairs`."""
    values = {
        "lane": _LANE,
        "progress": _PROGRESS,
        "is_prediction": "entry > 'P'",
        "predicted_at": time_of("first_prediction", IDENTITY_WIDTH),
        "labelled_at": time_of("first_label", 1),
    }
    decision, label = decision_of("first_prediction"), label_of("first_label")
    uncrowded = f"(SELECT * FROM counted WHERE NOT {_CROWDED})"
    met = f"is_prediction IS NOT NULL AND COALESCE(ABS(predicted_at - labelled_at) <= {wait}, FALSE)"
    # Change 0 is the event, 1 its own entry or the pair that it completes, and 2 its partner while alone.
    judged = f"""\
SELECT {_EVENT}, sign, side, matched, FALSE AS duplicate,
  CASE side WHEN 'P' THEN predicted_at WHEN 'L' THEN labelled_at END AS own_time,
  labelled_at, {", ".join(f"{when('matched', name)} AS {name}" for name in label)},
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
            "Events whose id is not crowded, and rejected ones.",
            computed(uncrowded, "arrival, source, `stream`, event_time, fault", values | decision | label),
        ),
        view("judged_pairs", "An event that meets its partner takes back the partner's count.", judged),
    ]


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
    scored = f"NOT duplicate AND (NOT matched OR score = {NO_ANSWER})"
    # Ages are rounded up to an edge, which is to round down on the other side of 0.
    age = edge_below("lead_time", (-AGE_EDGES[::-1]).tolist())
    outcome = "kind = 'outcome'"
    return f"""\
SELECT kind, at_time, series, predicted, actual, kept_score AS score, sign, arrival, progress,
  {when(outcome, "own_time")} AS predicted_at, {outcome} AND NOT matched AS implied,
  {when(outcome, "COALESCE(weight, 1e0) * COALESCE(label_weight, 1e0)")} AS weight,
  {when("kind = 'labelled'", f"-CAST({age} AS BIGINT)")} AS age,
  CASE WHEN side = 'E' THEN `stream` END AS `stream`, CASE WHEN kind = 'rejected' THEN fault END AS reason,
  CASE WHEN kind = 'behind' THEN source ELSE lane END AS lane, PROCTIME() AS proctime
FROM (
  SELECT *, own_time - labelled_at AS lead_time, ARRAY[
    ROW(
      {kind},
      COALESCE(own_time, event_time), CASE WHEN NOT duplicate THEN truth END,
      CASE WHEN {scored} THEN score END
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
