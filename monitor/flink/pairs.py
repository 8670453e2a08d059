"""The short way for an id with at most one prediction and one label, a pair: only their times are compared.

Any other id is crowded, and its entries are searched.
"""

from monitor.events import Reason
from monitor.flink.entries import IDENTITY_WIDTH, class_of, decision_of, searchable, time_of
from monitor.flink.search import (
    EVENT,
    LANE,
    MAX_EVENTS_AN_ID,
    PREDICTION,
    PROGRESS,
    SO_FAR,
    search_statements,
)
from monitor.flink.sql import computed_in_place, quote, text, view, when

_COUNTED = f"""\
SELECT *,
  COUNT(CASE WHEN entry > 'P' THEN 1 END) {SO_FAR} AS predictions,
  COUNT(CASE WHEN entry < 'P' THEN 1 END) {SO_FAR} AS labels,
  FIRST_VALUE(CASE WHEN entry > 'P' THEN entry END) {SO_FAR} AS first_prediction,
  FIRST_VALUE(CASE WHEN entry < 'P' THEN entry END) {SO_FAR} AS first_label
FROM events"""

_ADMITTED = f"predictions + labels <= {MAX_EVENTS_AN_ID}"
_CROWDED = f"(predictions > 1 OR labels > 1) AND {_ADMITTED}"


def pair_statements(wait: int) -> list[str]:
    """Views from `events` to `judged`."""
    judged = (
        f"{EVENT}, sign, side, own_time, matched, duplicate, labelled_at, truth, predicted, score, series"
    )
    return [
        view("counted", "The lasting state of every id: its first entry of each stream.", _COUNTED),
        *_uncrowded_statements(wait),
        view("histories", "The lasting state of a crowded id: its entries, as they came.", _histories()),
        *search_statements("judged_crowds", wait, computed_in_place),
        view(
            "judged",
            "E is the event itself. A sign of -1 marks what was true before it.",
            f"SELECT {judged} FROM judged_pairs\nUNION ALL SELECT {judged} FROM judged_crowds",
        ),
    ]


def _uncrowded_statements(wait: int) -> list[str]:
    values = {
        "lane": LANE,
        "progress": PROGRESS,
        "is_prediction": when(_ADMITTED, "entry > 'P'"),
        "predicted_at": time_of("first_prediction", IDENTITY_WIDTH),
        "labelled_at": time_of("first_label", 1),
        "label": class_of("first_label"),
    }
    decision = decision_of("first_prediction")
    uncrowded = f"(SELECT * FROM counted WHERE NOT ({_CROWDED}))"
    fault = f"CASE WHEN {_ADMITTED} THEN fault ELSE {text(quote(Reason.BAD_ID))} END AS fault"
    met = f"is_prediction IS NOT NULL AND COALESCE(ABS(predicted_at - labelled_at) <= {wait}, FALSE)"
    # Change 0 is the event, 1 its own entry or the pair that it completes, and 2 its partner while alone.
    judged = f"""\
SELECT {EVENT}, sign, side, matched, FALSE AS duplicate,
  CASE side WHEN 'P' THEN predicted_at WHEN 'L' THEN labelled_at END AS own_time,
  labelled_at, {when("matched", "label")} AS truth,
  {", ".join(f"{when(PREDICTION, name)} AS {name}" for name in decision)}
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
SELECT *, LISTAGG(added, U&'\\000A') {SO_FAR} AS history
FROM (
  SELECT id, rowtime, proctime, arrival, source, `stream`, fault, event_time,
    {searchable("entry")} AS entry,
    CASE WHEN {crowded_now} THEN {with_pair} ELSE {searchable("entry")} END AS added
  FROM counted WHERE {_CROWDED}
)"""
