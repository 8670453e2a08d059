"""The kinds of panel. Each has a title, a description and a unit."""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATASOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
NARROWEST_COLUMN = 90  # in pixels

Panel = timeseries.Panel | stat.Panel | table.Panel
P = TypeVar("P", timeseries.Panel, stat.Panel, table.Panel)


class Line(NamedTuple):
    """A `colour` also makes it a dashed guide, unless it is `bold`. The tooltip names every line."""

    query: str
    legend: str
    colour: str | None = None
    bold: bool = False
    in_legend: bool = True


def _described(panel: P, title: str, description: str, unit: str) -> P:
    return panel.title(title).description(description).unit(unit).datasource(DATASOURCE)


def _set(key: str, value: object) -> model.DynamicConfigValue:
    return model.DynamicConfigValue(id_val=key, value=value)


def _style(line: Line) -> Iterator[model.DynamicConfigValue]:
    if line.colour:
        yield _set("color", {"mode": "fixed", "fixedColor": line.colour})
        yield _set("custom.lineWidth", 4 if line.bold else 1)
    if line.colour and not line.bold:
        yield _set("custom.lineStyle", {"fill": "dash", "dash": [6, 6]})
    if not line.in_legend:
        yield _set("custom.hideFrom", {"legend": True, "tooltip": False, "viz": False})


def graph(title: str, description: str, unit: str, *lines: Line) -> timeseries.Panel:
    panel = (
        _described(timeseries.Panel(), title, description, unit)
        .height(9)
        .line_width(2)
        .show_points(common.VisibilityMode.NEVER)
        .legend(options.VizLegendOptions().show_legend(True).placement(common.LegendPlacement.BOTTOM))
        .tooltip(options.VizTooltipOptions().mode(common.TooltipDisplayMode.MULTI))
    )
    if unit != "percentunit":
        panel.axis_soft_min(0)
    for number, line in enumerate(lines):
        ref = chr(ord("A") + number)
        panel.with_target(prometheus.Dataquery().ref_id(ref).expr(line.query).legend_format(line.legend))
        if style := list(_style(line)):
            panel.override_by_query(ref, style)
    return panel


def naming_only_what_occurs(panel: timeseries.Panel) -> timeseries.Panel:
    """Leaves the lines that stay at 0 out of the legend and the tooltip."""
    zero = model.MatcherConfig(id_val="byValue", options={"reducer": "allIsZero", "op": "gte", "value": 0})
    return panel.with_override(
        zero, [_set("custom.hideFrom", {"legend": True, "tooltip": True, "viz": False})]
    )


def shaded(panel: timeseries.Panel, low: Line, high: Line, colour: str) -> timeseries.Panel:
    """Fills the area between two lines. Grafana pairs them by name, so each must be one series."""
    edge = [
        _set("color", {"mode": "fixed", "fixedColor": colour}),
        _set("custom.lineWidth", 0),
        _set("custom.hideFrom", {"legend": True, "tooltip": True, "viz": False}),
    ]
    fill = [_set("custom.fillBelowTo", low.legend), _set("custom.fillOpacity", 20)]
    for ref, line, properties in (("low", low, edge), ("high", high, edge + fill)):
        panel.with_target(prometheus.Dataquery().ref_id(ref).expr(line.query).legend_format(line.legend))
        panel.override_by_query(ref, properties)
    return panel


def number(title: str, description: str, unit: str, query: str, legend: str = "") -> stat.Panel:
    # An instant query, so that a monitor that is gone shows no data and not its last good value.
    target = prometheus.Dataquery().ref_id("A").expr(query).legend_format(legend).instant()
    return (
        _described(stat.Panel(), title, description, unit)
        .height(4)
        .with_target(target)
        .reduce_options(options.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(common.BigValueGraphMode.NONE)
        .color_mode(common.BigValueColorMode.NONE)
    )


def status(
    title: str, description: str, query: str, legend: str = "", *, good: int, unit: str = "bool_yes_no"
) -> stat.Panel:
    """Green at `good`, which is 0 or 1, else red."""
    at_zero, above = ("red", "green") if good else ("green", "red")
    steps = [model.Threshold(color=at_zero), model.Threshold(value=1, color=above)]
    return (
        number(title, description, unit, query, legend)
        .color_mode(common.BigValueColorMode.VALUE)
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def listing(
    title: str,
    description: str,
    columns: dict[str, tuple[str, str]],
    hidden: tuple[str, ...] = ("Time", "task", "window"),
) -> table.Panel:
    """`columns` maps a heading to a query and its unit. Results with the same labels share a row."""
    # Under any other default unit, Grafana reads labels as numbers: version 1.10 would show as 1.1.
    panel = _described(table.Panel(), title, description, "string").height(7).min_width(NARROWEST_COLUMN)
    headings = {}
    for number, (heading, (query, unit)) in enumerate(columns.items()):
        ref = chr(ord("A") + number)
        headings["Value" if len(columns) == 1 else f"Value #{ref}"] = heading
        target = prometheus.Dataquery().ref_id(ref).expr(query).instant()
        panel.with_target(target.format(PromQueryFormat.TABLE))
        panel.override_by_name(heading, [_set("unit", unit)])
    tidy = {"excludeByName": dict.fromkeys(hidden, True), "renameByName": headings}
    return panel.transformations(
        [
            model.DataTransformerConfig(id_val="merge", options={}),
            model.DataTransformerConfig(id_val="organize", options=tidy),
        ]
    )


def widened(panel: table.Panel, heading: str, pixels: int) -> table.Panel:
    return panel.override_by_name(heading, [_set("custom.width", pixels)])


def named_values(panel: table.Panel, heading: str, names: dict[int, tuple[str, str]]) -> table.Panel:
    """Shows each value of a column as a word in a colour."""
    shown = {str(value): {"text": text, "color": colour} for value, (text, colour) in names.items()}
    mappings = _set("mappings", [{"type": "value", "options": shown}])
    return panel.override_by_name(heading, [mappings, _set("custom.cellOptions", {"type": "color-text"})])


def linked(panel: table.Panel, heading: str, title: str, url: str) -> table.Panel:
    return panel.override_by_name(heading, [_set("links", [{"title": title, "url": url}])])


def sorted_by(panel: table.Panel, heading: str, *, descending: bool = False) -> table.Panel:
    order = {"sort": [{"field": heading, "desc": descending}]}
    return panel.with_transformation(model.DataTransformerConfig(id_val="sortBy", options=order))
