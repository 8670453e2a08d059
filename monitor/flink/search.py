"""The general join: every entry of an id is judged before and after each event.

SQL has no loops, so a search in an id's sorted entries is done by sorting a probe in among them.
"""

from monitor.flink.entries import IDENTITY_WIDTH, class_of, decision_of, padded_time, time_of
from monitor.flink.expressions import epoch_millis
from monitor.flink.sql import Computed, text, view, when

MAX_EVENTS_AN_ID = 100  # each costs the square of their number, so a placeholder id would stall the job
LANES = 4  # a busy counter is summed in this many parts, since one subtask could not take all its rows

EVENT = "arrival, source, lane, progress, `stream`, fault, event_time"
PREDICTION = "side = 'P'"
LANE = f"MOD(ASCII(MD5(id)), {LANES})"
PROGRESS = f"CASE WHEN `stream` IS NULL THEN {epoch_millis('CURRENT_WATERMARK(rowtime)')} ELSE arrival END"
SO_FAR = "OVER (PARTITION BY id ORDER BY proctime ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)"

_STATES = f"""\
SELECT arrival, source, `stream`, fault, event_time, sign, ARRAY_SORT(SPLIT(lines, CHR(10))) AS entries,
  {LANE} AS lane,
  {PROGRESS} AS progress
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
SELECT {EVENT}, sign, entries, line
FROM states CROSS JOIN UNNEST(entries) AS item (line)
WHERE line < 'Q'"""


def _place_of(probe: str) -> str:
    return f"ARRAY_POSITION(ARRAY_SORT(ARRAY_APPEND(entries, {probe})), {probe})"


def search_statements(name: str, wait: int, computed: Computed) -> list[str]:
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
        "previous": when(PREDICTION, "entries[ARRAY_POSITION(entries, line) - 1]"),
    }
    labelled = f"{PREDICTION} AND past_partners > first_partner"
    judged = {
        "duplicate": (
            # The entries are sorted, so this one is of the same model and version.
            f"CASE WHEN previous > LEFT(line, {IDENTITY_WIDTH})"
            f" THEN own_time - {time_of('previous', IDENTITY_WIDTH)} <= {wait} ELSE FALSE END"
        ),
        "labelled_at": when(labelled, time_of("entries[first_partner]", 1)),
        "truth": when(labelled, class_of("entries[past_partners - 1]")),
        **{name: when(PREDICTION, value) for name, value in decision_of("line").items()},
    }
    kept = f"{EVENT}, sign, side, own_time"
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
            computed("entry_lines", f"{EVENT}, sign, entries, line", elements),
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
