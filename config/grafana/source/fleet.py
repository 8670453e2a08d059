"""The fleet dashboard: one row for each task, worst first."""

from config.grafana.source.frame import Row, render
from config.grafana.source.panels import (
    Line,
    graph,
    linked,
    listing,
    named_values,
    number,
    sorted_by,
    widened,
)
from config.grafana.source.promql import TARGET
from monitor.outputs.prometheus.catalogue import PREFIX

TASK_DASHBOARD = "/d/classifier-quality?var-task=${__value.raw:percentencode}"
KEEPING = "&${datasource:queryparam}&${__url_time_range}"


def each_task(name: str, *matchers: str) -> str:
    """Of several monitors of a task, the best speaks."""
    return f"max by (task) ({PREFIX}{name}{{{', '.join((TARGET, *matchers))}}})"


# A task whose monitor is down has no series, and is known by its alert.
_SEEN = f"last_over_time({PREFIX}build_info{{{TARGET}}}[1d])"
_FIRING = f'ALERTS{{alertname=~"Classifier.+", alertstate="firing"}} and on (task) {_SEEN}'
_DOWN = f'max by (task) (ALERTS{{alertname="ClassifierMonitorDown"}} and on (task) {_SEEN})'
_KNOWN = f"({each_task('build_info')} or {_DOWN})"


def _alerting(severity: str) -> str:
    return f'max by (task) (ALERTS{{alertname=~"Classifier.+", alertstate="firing", severity="{severity}"}})'


def _rule_fires(severity: str) -> str:
    return each_task("alert_firing", f'severity="{severity}"') + " == 1"


# Worst first: a task is in the first state that holds.
STATES = (
    ("Critical alert", "red", _rule_fires("critical")),
    ("Monitor down", "red", _DOWN),
    ("Stopped", "red", f"{each_task('task_running')} == 0"),
    ("Not caught up", "orange", f"{each_task('caught_up')} == 0"),
    ("Input fault", "orange", f"{_alerting('critical')} and {_KNOWN}"),
    ("Warning", "yellow", f"{_rule_fires('warning')} or {_alerting('warning')} and {_KNOWN}"),
    ("OK", "green", _KNOWN),
)
_RANKS = range(len(STATES) - 1, -1, -1)
STATE = "\nor\n".join(f"0 * ({holds}) + {rank}" for rank, (*_, holds) in zip(_RANKS, STATES, strict=True))


def now() -> Row:
    counts = [
        number("Tasks", "Those that are scraped, or whose monitor is down.", "none", f"count{_KNOWN}"),
        number("Need attention", "Tasks in any state but OK.", "none", f"count(({STATE}) > 0) or vector(0)"),
        number("Alerts", "Firing in Prometheus, muted or not.", "none", f"count({_FIRING}) or vector(0)"),
    ]
    tasks = listing(
        "Tasks, worst first",
        "Precision and recall are those of the model and class that fire, or else of the best model.",
        {
            "State": (STATE, "none"),
            "Precision": (each_task("task_precision_ratio"), "percentunit"),
            "Recall": (each_task("task_recall_ratio"), "percentunit"),
            "Alerts": (f"count by (task) ({_FIRING}) or 0 * {_KNOWN}", "none"),
        },
        hidden=("Time",),
    ).height(16)
    named_values(tasks, "State", {rank: state[:2] for rank, state in zip(_RANKS, STATES, strict=True)})
    widened(tasks, "State", 120)
    linked(tasks, "task", "Open the task's dashboard", TASK_DASHBOARD + KEEPING)
    return Row("Now", [counts, [sorted_by(tasks, "State", descending=True)]])


def over_time() -> Row:
    about = "Of the model and class that fire, or else of the best model."
    panels = [
        graph(title, about, "percentunit", Line(each_task(f"task_{title.lower()}_ratio"), "{{task}}"))
        for title in ("Precision", "Recall")
    ]
    return Row("Over time", [panels])


def dashboard() -> str:
    description = "Every task's state, precision, recall and alerts, worst first."
    return render(
        "classifier-fleet", "Classifier / Fleet", description, [], [], [now(), over_time()], of_one_task=False
    )
