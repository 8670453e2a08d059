"""What the dashboards share: variables, annotations, links and the grid."""

import json
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from config.grafana.source.panels import DATASOURCE, Panel

TAG = "classifier-monitor"
COLUMNS = 24


class Row(NamedTuple):
    """Each list of panels shares the width. `repeat` names a variable: one row for each of its values."""

    title: str
    lines: Sequence[Sequence[Panel]]
    repeat: str | None = None


class Annotation(NamedTuple):
    """Grafana shows `title` and `text` as HTML, so a label that may hold a user's text goes in `tags`."""

    name: str
    query: str
    title: str
    text: str
    tags: Sequence[str] = ()
    colour: str = "red"
    value_is_time: bool = False  # in milliseconds


def one_of(label: str, series: str, default: str | None = None) -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(label)
        .datasource(DATASOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )
    return variable.current(model.VariableOption(text=default, value=default)) if default else variable


def any_of(label: str, series: str) -> dashboard.QueryVariable:
    # All is .* so that it also matches an empty version, and a pod that started after the page loaded.
    everything = model.VariableOption(text="All", value="$__all")
    return one_of(label, series).multi(True).include_all(True).all_value(".*").current(everything)


def render(
    uid: str,
    title: str,
    description: str,
    variables: Sequence[dashboard.QueryVariable],
    annotations: Sequence[Annotation],
    rows: Sequence[Row],
    *,
    of_one_task: bool = True,
) -> str:
    siblings = dashboard.DashboardLink("Classifier").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    board = (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags([TAG])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(siblings.include_vars(True).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("data source").type("prometheus"))
    )
    if of_one_task:
        board.with_variable(one_of("task", "classifier_build_info"))
    chosen = 'task="$task"' if of_one_task else 'task!=""'
    board.with_variable(any_of("job", f"classifier_build_info{{{chosen}}}"))
    board.with_variable(any_of("instance", f'classifier_build_info{{{chosen}, job=~"$job"}}'))
    for annotation in annotations:
        board.annotation(
            dashboard.AnnotationQuery()
            .name(annotation.name)
            .datasource(DATASOURCE)
            .expr(annotation.query)
            .icon_color(annotation.colour)
        )
    for variable in variables:
        board.with_variable(variable)
    ids = count(1)
    for row in rows:
        heading = dashboard.Row(row.title).id(next(ids))
        board.with_row(heading.repeat(row.repeat) if row.repeat else heading)
        for line in row.lines:
            assert COLUMNS % len(line) == 0, f"{len(line)} panels cannot share the width in {row.title}"
            for panel in line:
                board.with_panel(panel.id(next(ids)).span(COLUMNS // len(line)))
    tree = json.loads(JSONEncoder().encode(board.build()))
    # These belong to the Prometheus plugin, so the builder has no methods for them.
    tree["annotations"].setdefault("list", [])
    for built, annotation in zip(tree["annotations"]["list"], annotations, strict=True):
        built.update(
            step="15s",
            titleFormat=annotation.title,
            textFormat=annotation.text,
            tagKeys=",".join(annotation.tags),
            useValueForTime=annotation.value_is_time,
        )
    for control in (*tree["annotations"]["list"], *tree["links"]):
        del control["placement"]  # the builder's default tucks them into a menu
    return json.dumps(tree, indent=2, sort_keys=True) + "\n"
