"""The job's second half: entries to deltas, as f(old + new) - f(old) for the id of each event."""

from monitor.config import Config
from monitor.events import Reason
from monitor.flink.pairs import pair_statements
from monitor.flink.search import MAX_EVENTS_AN_ID, SO_FAR, search_statements
from monitor.flink.sql import computed_by_unnest, quote, text, view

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
FROM (SELECT *, COUNT(entry) {SO_FAR} AS nth_event FROM events)"""

_HISTORIES = f"SELECT *, LISTAGG(entry, U&'\\000A') {SO_FAR} AS history\nFROM admitted"


def join_statements(config: Config) -> list[str]:
    judging = _searching_every_id if config.join.flink_state_format == 1 else pair_statements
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
        *search_statements("judged", wait, computed_by_unnest),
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
