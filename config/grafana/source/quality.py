"""The model quality dashboard."""

from collections.abc import Callable
from typing import Literal

from config.grafana.source.frame import Annotation, Row, any_of, one_of, render
from config.grafana.source.panels import (
    Line,
    Panel,
    graph,
    listing,
    number,
    shaded,
    sorted_by,
    status,
    widened,
)
from config.grafana.source.promql import gauge, rate, select, total
from monitor.engine.metrics.maturity import MATURE

FIGURES = {"precision": "Precision", "recall": "Recall", "f1": "F1", "accuracy": "Accuracy"}
MEANINGS = {
    "precision": "The share of what the model flagged that was positive.",
    "recall": "The share of positives that the model flagged.",
    "f1": "The harmonic mean of precision and recall.",
}
SERIES = "{{version}} class {{class}}"
MODEL = "{{model}} {{version}}"
KINDS = (
    "Counted: from the predictions whose labels came in the window. "
    "Estimated: for all the predictions made in it, labelled or not."
)
WHY_ESTIMATE = "The labels are no fair sample, so go by the estimate."

ALERT = ("rule", "metric", "model", "version", "class", "segment")
GUIDES = (
    "The line turns red while its alert fires. That takes a figure clearly past the alert limit "
    "and the usual range, "
    "so a short dip or one with few labels stays quiet. "
    "After a recovery, the figure lags by up to a window. Blue: the usual level. "
    "Purple: the usual range at this hour, while one version, class and rule is shown."
)
HEADLINES = 4  # as many numbers as stay legible in one panel
EACH_LINE = "model, version, class"

Side = Literal["lower", "upper"]


def of_rules(name: str, metric: str) -> str:
    """Those of `*` rules are left out, since the graphs show whole models."""
    return gauge(f"alert_{name}", metric=metric, segment="")


def alert_limit(metric: str, side: Side) -> str:
    """Of several rules, the one that a figure would pass first."""
    name, nearest = ("floor", "max") if side == "lower" else ("ceiling", "min")
    return f"{nearest} by ({EACH_LINE}) ({of_rules(f'{name}_ratio', metric)})"


def guides(metric: str, figure: str) -> list[Line]:
    firing = f"({figure}) and on ({EACH_LINE}) {of_rules('firing', metric)} == 1"
    usual = of_rules("baseline_ratio", metric)
    return [
        Line(usual, SERIES + " usual level of {{rule}}", "blue", in_legend=False),
        Line(alert_limit(metric, "lower"), f"{SERIES} alert limit", "text"),
        Line(firing, f"{SERIES} alert firing", "red", bold=True),
    ]


def with_band(metric: str, panel: Panel) -> Panel:
    """One band around several versions or classes would be the usual range of none of them."""

    def edge(side: Side) -> Line:
        whole, limit = of_rules(f"expected_{side}_ratio", metric), alert_limit(metric, side)
        # While a rule fires, nothing past its limit counts as usual.
        crossed = f"({limit} and on ({EACH_LINE}) {of_rules('firing', metric)} == 1)"
        inside = ">" if side == "lower" else "<"
        usual = f"({crossed} {inside} on ({EACH_LINE}) group_right () {whole} or {whole})"
        serving = f"{usual} and on (model, version) {gauge('window_predictions')}"
        return Line(f"max by (model) ({serving}) and count by (model) ({serving}) == 1", f"band {side}")

    return shaded(panel, edge("lower"), edge("upper"), "purple")


def estimate_lines(name: str) -> list[Line]:
    """Where every prediction has a label, the estimate is the counted figure, and is not drawn again."""
    estimated = gauge(f"estimated_{name}_ratio")
    own = f"({estimated} unless {estimated} == {gauge(f'{name}_ratio')})"
    immature = f"{gauge('label_maturity_ratio')} < {MATURE}"
    return [
        Line(f"{own} unless {immature}", f"{SERIES} estimated"),
        Line(f"{own} and {immature}", f"{SERIES} estimated, labels still due", "orange", in_legend=False),
    ]


def figure(name: str) -> Panel:
    panel = graph(
        FIGURES[name],
        f"{MEANINGS[name]} {KINDS} Orange: an estimate with under {MATURE:.0%} of its labels in. "
        f"Grey: 95% bounds of the counted figure. {GUIDES} A gap is undefined.",
        "percentunit",
        Line(gauge(f"{name}_ratio"), f"{SERIES} counted"),
        *estimate_lines(name),
        Line(gauge(f"{name}_lower_ratio"), f"{SERIES} at least", "gray", in_legend=False),
        Line(gauge(f"{name}_upper_ratio"), f"{SERIES} at most", "gray", in_legend=False),
        *guides(name, gauge(f"{name}_ratio")),
    )
    return with_band(name, panel)


def predictions_made() -> str:
    """A multi-label prediction is counted once for each class."""
    counted = total("model, version", gauge("window_predictions"))
    return f"({counted} / on () group_left {gauge('classes_per_prediction')})"


def flag_rate() -> Panel:
    predictions, same = gauge("window_predictions"), "on (model, version, class)"
    by_class = f'label_replace({predictions}, "class", "$1", "predicted", "(?s)(.*)")'
    # A count of zero has no series, so `window_outcomes` lends its list of flagged classes.
    flags = f"({by_class} and {same} {cell('tp')} or {same} 0 * {cell('tp')})"
    share = f"{flags} / on (model, version) group_left () {predictions_made()}"
    panel = graph(
        "Flag rate",
        f"The share of the window's predictions that are of this class. It needs no labels. {GUIDES}",
        "percentunit",
        Line(share, SERIES),
        *guides("flag_rate", share),
        Line(alert_limit("flag_rate", "upper"), f"{SERIES} upper alert limit", "text", in_legend=False),
    )
    return with_band("flag_rate", panel)


def cell(outcome: str) -> str:
    return total("task, model, version, class, window", gauge("window_outcomes", outcome=outcome))


def leading_estimates() -> Panel:
    def column(query: Callable[[str], str]) -> tuple[str, str]:
        parts = []
        for name in MEANINGS:
            counted = gauge(f"{name}_ratio")
            lower, upper = (gauge(f"estimated_{name}_{side}_ratio") for side in ("lower", "upper"))
            outside = f"{query(name)} and ({counted} < {lower} or {counted} > {upper})"
            parts.append(f'label_replace({outside}, "metric", "{name}", "", "")')
        return f'label_replace({" or ".join(parts)}, "why", "{WHY_ESTIMATE}", "", "")', "percentunit"

    panel = listing(
        "Where the estimate leads",
        f"Empty unless a counted figure lies outside the 95% bounds of its estimate. {KINDS}",
        {
            "Estimated": column(lambda name: gauge(f"estimated_{name}_ratio")),
            "At least": column(lambda name: gauge(f"estimated_{name}_lower_ratio")),
            "At most": column(lambda name: gauge(f"estimated_{name}_upper_ratio")),
            "Counted": column(lambda name: gauge(f"{name}_ratio")),
            "Maturity": column(lambda _: gauge("label_maturity_ratio")),
        },
    )
    return widened(panel, "why", 400)


def headline(name: str) -> Panel:
    counted = gauge(f"{name}_ratio")
    return number(
        f"{FIGURES[name]} over $window",
        f"{MEANINGS[name]} Counted from the labels that have come. "
        f"Of many models, versions and classes, the {HEADLINES} lowest are shown.",
        "percentunit",
        f"{counted} and bottomk({HEADLINES}, {counted})",  # in the same order in every panel
        MODEL + " class {{class}}",
    ).decimals(1)


def now() -> Row:
    firing = status(
        "Rules firing",
        "Rules that fire now, one for each model, version, class and segment.",
        total("task", gauge("alert_firing")),
        good=0,
        unit="none",
    )
    held = status(
        "Rules held",
        "Yes while rules keep their state: the monitor is behind, or labels are silent. See pipeline health.",
        gauge("alerts_held"),
        good=0,
    )
    learning = number(
        "Rules learning",
        "Rules with under two days to learn the usual level from. Until then, only a large change fires.",
        "none",
        total("task", gauge("alert_learning")),
    )
    age = number(
        "Age of the figures",
        "How far the monitor's clock is behind the wall clock, scrape delay included.",
        "s",
        f"time() - {gauge('clock_timestamp_seconds')}",
    )
    observed = gauge("alert_figure_ratio")
    crossed = f"{gauge('alert_ceiling_ratio')} < {observed} or {gauge('alert_floor_ratio')} and {observed}"
    evidence = listing(
        "Firing rules",
        "The figure that raised each alert, and when the change began. Empty when none fires.",
        {
            "Figure that fired": (observed, "percentunit"),
            "Alert limit": (crossed, "percentunit"),
            "Began": (f"1000 * {gauge('alert_began_timestamp_seconds')}", "dateTimeFromNow"),
        },
    )
    numbers = [[*map(headline, MEANINGS)], [firing, held, learning, age]]
    return Row("Now", [*numbers, [evidence.height(5)], [leading_estimates().height(5)]])


def each_model() -> Row:
    counts = graph(
        "Confusion counts",
        "Labelled predictions in the window: true and false positives and negatives.",
        "short",
        Line(gauge("window_outcomes"), SERIES + " {{outcome}}"),
    )
    maturity = graph(
        "Label maturity",
        "The share that has come of the labels to be expected for the window's predictions. "
        "The lower it is, the more an estimate rests on how labels came before.",
        "percentunit",
        Line(gauge("label_maturity_ratio"), SERIES),
    )
    lines = [[*map(figure, MEANINGS)], [flag_rate(), counts, maturity]]
    return Row("$model, over $window", lines, repeat="model")


def side_by_side() -> Row:
    table = listing(
        "Models and versions",
        "Counted figures and confusion counts in the window. An empty cell is undefined.",
        {title: (gauge(f"{name}_ratio"), "percentunit") for name, title in FIGURES.items()}
        | {outcome.upper(): (cell(outcome), "locale") for outcome in ("tp", "fp", "fn", "tn")},
    )
    compared = [
        graph(
            f"{FIGURES[name]} by version",
            f"{meaning} Counted from the labels that have come.",
            "percentunit",
            Line(gauge(f"{name}_ratio"), MODEL + " class {{class}}"),
        )
        for name, meaning in MEANINGS.items()
    ]
    return Row("Versions side by side", [[table], compared])


def labels() -> Row:
    predictions = gauge("window_predictions")
    by_class = MODEL + " predicted {{predicted}}"
    coverage = graph(
        "Label coverage",
        "The share of the window's predictions with a label so far. If uneven, it biases the counts.",
        "percentunit",
        Line(gauge("label_coverage_ratio"), by_class),
    )
    mix = graph(
        "Predicted classes",
        "Each class's share of the window's predictions. It needs no labels, so it moves first.",
        "percentunit",
        Line(f"{predictions} / on (model, version) group_left () {predictions_made()}", by_class),
    )
    outcomes = graph(
        "Labelled predictions",
        "Predictions that get a label each second, corrections included. Rules need these as evidence.",
        "cps",
        Line(f"max by (model, version) ({total('model, version, class', rate('outcomes_total'))})", MODEL),
    )
    return Row("Labels and traffic", [[coverage, mix, outcomes]])


def trade_off() -> Row:
    ranking = listing(
        "Ranking",
        "Place by F1 at the threshold that each model served. "
        "Where Separated is No, the data cannot tell the model from the next.",
        {
            "Rank": (gauge("rank"), "none"),
            "Separated": (gauge("rank_separated"), "bool_yes_no"),
            "Accuracy of always guessing": (gauge("majority_accuracy_ratio"), "percentunit"),
        },
    )
    advice = listing(
        "Threshold advice",
        "The threshold that best meets each goal in the window, and the figures that it would have given.",
        {"Threshold": (gauge("advice_threshold_ratio"), "none")}
        | {FIGURES[name]: (gauge(f"advice_{name}_ratio"), "percentunit") for name in MEANINGS},
    )
    areas = graph(
        "Quality at any threshold",
        "If these hold while precision or recall falls, moving the threshold will help.",
        "percentunit",
        Line(gauge("curve_average_precision_ratio"), f"{MODEL} average precision"),
        Line(gauge("curve_roc_auc_ratio"), f"{MODEL} ROC AUC"),
    )
    calibration = graph(
        "Calibration",
        "Lower is better. If the error rises, a threshold no longer means the chance that it did.",
        "percentunit",
        Line(gauge("calibration_error_ratio"), f"{MODEL} calibration error"),
        Line(gauge("brier_score_ratio"), f"{MODEL} Brier score"),
    )
    return Row("The trade-off", [[sorted_by(ranking, "Rank")], [advice], [areas, calibration]])


def segments() -> Row:
    table = listing(
        "Segments",
        "Sort by an upper bound to find those that are surely worst. Empty without `segments`.",
        {
            f"{FIGURES[name]}{title}": (gauge(f"segment_{name}{side}_ratio"), "percentunit")
            for name in MEANINGS
            for title, side in (("", ""), (" at most", "_upper"))
        },
    )
    return Row("Segments", [[widened(table, "Precision at most", 150).height(10)]])


def breakdowns() -> Row:
    def summed_cells(name: str) -> list[str]:
        by = "model, version, class, $field"
        return [total(by, gauge(name, outcome=outcome)) for outcome in ("tp", "fp", "fn", "tn")]

    counts = summed_cells("segment_window_outcomes")
    weights = summed_cells("segment_window_weighted_outcomes")
    tp, fp, fn, _ = (f"({weighted} or {count})" for weighted, count in zip(weights, counts, strict=True))
    queries = {
        # As everywhere, precision is 0 where positives exist and none is flagged.
        "precision": f"{tp} / ({tp} + {fp} > 0) or 0 * ({fn} > 0)",
        "recall": f"{tp} / ({tp} + {fn} > 0)",
        "f1": f"2 * {tp} / (2 * {tp} + {fp} + {fn} > 0)",
    }
    legend = "{{$field}}: " + MODEL + " class {{class}}"
    summed = "Counts are added up over the other segment fields. Empty without `segments`."
    figures = [
        graph(f"{FIGURES[name]} by segment", f"{MEANINGS[name]} {summed}", "percentunit", Line(query, legend))
        for name, query in queries.items()
    ]
    traffic = graph(
        "Labelled predictions by segment",
        f"If each segment holds its figure while the whole falls, look here for traffic that moved. {summed}",
        "short",
        Line(" + ".join(counts), legend),
    )
    return Row("Breakdown by $field", [figures[:2], [figures[2], traffic]])


def classes() -> Row:
    averages = graph(
        "F1 over classes",
        "Macro, micro and weighted. Empty for a binary task.",
        "percentunit",
        Line(gauge("average_f1_ratio"), MODEL + " {{average}}"),
    )
    confusion = listing(
        "Confusion between classes",
        "Labelled predictions by predicted and actual class. Empty for a binary task.",
        {"Predictions": (gauge("confusion_outcomes"), "locale")},
    )
    return Row("Multiclass", [[averages, confusion.height(9)]])


def incidents() -> Annotation:
    """As in a notice, the monitor that saw an incident first speaks."""
    alert = ", ".join(ALERT)
    first = f"bottomk by ({alert}) (1, {select('alert_onset_timestamp_seconds')})"
    spoken = f"{select('alert_incident_info')} and on (instance, {alert}) {first}"
    info = f"max by ({alert}, incident, url, leading_segment) ({spoken})"
    # Grafana's templates have no conditions, so the query chooses between a link and the bare id.
    named = f'label_replace({info}, "link", "Incident $1", "incident", "(.+)")'
    linked = f"""label_replace({named}, "link", '<a href="$1">Open the incident</a>', "url", "(.+)")"""
    tags = ("rule", "model", "version", "class", "segment", "leading_segment")
    return Annotation("Incidents", linked, "Alert on {{metric}}", "{{link}}", tags)


def beginnings() -> Annotation:
    """The estimate moves while an alert fires, so only each incident's last is marked."""
    last = f"last_over_time({select('alert_began_timestamp_seconds')}[$__range] @ end())"
    return Annotation(
        "Estimated beginnings",
        f"1000 * min by ({', '.join(ALERT)}, incident) ({last})",
        "The change in {{metric}} began about here",
        "Incident {{incident}}",
        ("rule", "model", "version", "class", "segment"),
        colour="orange",
        value_is_time=True,
    )


def dashboard() -> str:
    outcomes = 'classifier_window_outcomes{task="$task"}'
    return render(
        "classifier-quality",
        "Classifier / Model quality",
        "Rolling precision, recall, F1 and flag rate, against their alert limits.",
        [
            one_of("window", outcomes, default="5m"),
            any_of("model", outcomes),
            any_of("version", 'classifier_window_outcomes{task="$task", model=~"$model"}'),
            any_of("class", outcomes),
            one_of("label", 'classifier_segment_field_info{task="$task"}').name("field"),
        ],
        [incidents(), beginnings()],
        [now(), each_model(), breakdowns(), side_by_side(), trade_off(), segments(), classes(), labels()],
    )
