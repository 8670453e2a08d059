"""Tasks that stop or are removed, and the labels by which their alerts are routed."""

from functools import partial

from tests.rules.pipeline_cases import DOWN, down
from tests.rules.promtool import Case, firing, healthy, life, series
from tests.rules.quality_cases import HELD, LOW, quality, verdict

AWKWARD = 'a"b\\c {{ .Labels }} `%s` é'


def running(first, last, value=1, **labels):
    return [series("task_running", life(value, first, last), **labels)]


def labelled(first, last, value="trust", label="team", **labels):
    return [series("alert_label_info", life(1, first, last), label=label, value=value, **labels)]


def for_team(alerts, team="trust"):
    return [alert._replace(labels=alert.labels | {"team": team}) for alert in alerts]


def halted(first, last):
    return [
        series("build_info", life(1, first, last)),
        series("task_stopped_info", life(1, first, last), reason="mail.yaml: windows: bad"),
        *running(first, last, 0),
    ]


def removed(first, last):
    return [series("task_removed", life(1, first, last))]


UNWATCHED = "Task mail is stopped, so a fall in quality would go unseen."
STOPPED = firing(UNWATCHED + " mail.yaml: windows: bad")
DROPPED = firing(
    "Task mail: the rules do not know the label squad, so its alerts may be routed wrongly. "
    "Print them again with `monitor rules --config`.",
    "warning",
    label="squad",
)
stopped = partial(Case, "ClassifierTaskStopped")
FLEET = [
    stopped(
        "outlasts a restart, until the task runs",
        [*halted(0, 4), *healthy(8, 20, instance="b:1"), *running(8, 20, instance="b:1")],
        {2: [], 3: STOPPED, 6: firing(UNWATCHED), 8: []},
    ),
    stopped("one of two is enough", [*halted(0, 9), *running(0, 9, instance="b:1")], {5: []}),
    stopped("ends when the task is removed", [*halted(0, 4), *removed(5, 9)], {4: STOPPED, 5: [], 20: []}),
    stopped(
        "keeps its team when the file no longer names one",
        [*labelled(0, 2), *halted(3, 30)],
        {6: for_team(STOPPED), 25: for_team(STOPPED)},
    ),
    down("a stopped task pages once", halted(0, 20), {10: []}),
    down("a removed task pages nobody", [*healthy(0, 2), *removed(3, 7)], {n: [] for n in range(20)}),
    down(
        "a task that moved to a monitor that then went down",
        [*healthy(0, 2), *removed(3, 4), *healthy(3, 5, instance="b:1")],
        {20: DOWN},
    ),
    down(
        "goes to the task's last team for as long as it lasts",
        [
            *healthy(0, 4),
            *labelled(0, 2, "ads"),
            *labelled(3, 4),
            *healthy(task="b"),
            *labelled(0, 99, task="b"),
        ],
        {7: for_team(DOWN), 60: for_team(DOWN)},
    ),
    quality(
        "follows a change of team, and outlasts an outage",
        [*healthy(0, 9), *running(0, 9), *verdict(0, 9), *labelled(0, 2, AWKWARD), *labelled(6, 9)],
        {0: for_team(LOW, AWKWARD), 3: LOW, 6: for_team(LOW), 25: for_team(HELD)},
    ),
    quality(
        "ends when the task is removed", [*healthy(0, 4), *verdict(0, 4), *removed(5, 9)], {5: [], 20: []}
    ),
    Case(
        "ClassifierAlertLabelDropped",
        "only for a name that the rules lack",
        [*labelled(0, 9, label="squad"), *labelled(0, 20, task="other")],
        {4: [], 5: DROPPED, 10: []},
    ),
]
