"""The report as tables for a person."""

from collections.abc import Iterable, Sequence

from msgspec.structs import astuple
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from monitor.engine.alerts.records import CAUSE_TEXT, Cause
from monitor.engine.metrics.confusion import METRICS
from monitor.outputs.report.leading import shown_estimates
from monitor.outputs.report.model import AlertRecord, AverageFigures, EstimateRecord, Report, SeriesFigures
from monitor.outputs.report.warnings import RULES_NOT_ARMED
from monitor.outputs.wording import segment_text

Cell = str | int | float | None
_ANY_WIDTH = 10_000  # a narrow terminal must never cost a figure its digits
_COUNTED = "Counted, from the labels that have come:"
_WEIGHTED = "Every ratio is weighted. TP, FP, FN and TN count rows, whatever their weights."
_UNANSWERED = "Predictions with no usable answer, which count against the model:"
_PROXY = "How often the proxy gives the true class. Agreement is estimated for all that it judged:"
_MARK = "*"
_DOUBTED = f"A figure marked {_MARK} could be off by more than its 95% bounds:"
_ESTIMATED = (
    "Estimated, for all predictions, with 95% bounds. Maturity is the share of expected labels that came:"
)


def print_report(report: Report, console: Console) -> None:
    console.width = _ANY_WIDTH
    _print_reading(console, report)
    estimates = shown_estimates(report)
    if any(row.reason for row in estimates):
        _print_estimates(console, estimates)
        _print_counted(console, report, _COUNTED)
    else:
        _print_counted(console, report, _COUNTED if estimates else "")
        _print_estimates(console, estimates)
    proxy = map(astuple, report.proxy)
    _print_table(console, "model version window judged labelled agreed agreement", proxy, _PROXY)
    unanswered = [
        (*astuple(row), row.unanswered / row.predictions) for row in report.unanswered if row.unanswered
    ]
    _print_table(console, "model version window predictions unanswered share", unanswered, _UNANSWERED)
    _print_alerts(console, report)


def _print_reading(console: Console, report: Report) -> None:
    events = report.events
    as_of = f", as of {report.as_of}" if report.as_of else ""
    console.print(Text(f"{events.predictions:,} predictions and {events.labels:,} labels{as_of}"))
    if report.sources:
        covers = f", from {report.covers.start} to {report.covers.stop}" if report.covers else ""
        console.print(Text(f"Read from {_shown(' and '.join(report.sources))}{covers}."))
    if report.period:
        console.print(Text(f"The period is from {report.period.start} to {report.period.stop}."))
    for warning in report.warnings:
        console.print(Text(f"warning: {_shown(warning.message)}"))
    notes = {
        "rejected": sum(events.rejected.values()),
        "duplicate predictions": events.duplicates,
        "predictions with no label": events.waiting["predictions"] + events.expired["predictions"],
        "labels with no prediction": events.waiting["labels"] + events.expired["labels"],
        "predictions folded into __other__": events.folded,
    }
    if any(notes.values()):
        console.print(Text("; ".join(f"{what}: {count:,}" for what, count in notes.items() if count)))


def _print_alerts(console: Console, report: Report) -> None:
    headings = "alert model version class segment began fired resolved figure alert_limit where likely_cause"
    _print_table(console, headings, map(_alert_row, report.alerts))
    if not report.alerts:
        console.print("\nNo alerts.")
    too_sparse = any(warning.code == RULES_NOT_ARMED for warning in report.warnings)
    if report.as_of and not too_sparse and any(rule.learning for rule in report.rules):
        console.print("Rules are still learning: with under two days of history, only large falls alert.")


def _print_counted(console: Console, report: Report, title: str) -> None:
    """A figure in doubt is marked, and each reason is said once, under the tables."""
    series = sorted(report.series, key=lambda row: (row.model, row.version, bool(row.segment)))
    rows: list[SeriesFigures | AverageFigures] = [*series, *report.averages]
    reasons = dict.fromkeys(row.doubt.reason for row in rows if row.doubt)
    marks = {reason: f"{_MARK}{number}" for number, reason in enumerate(reasons, 1)}

    def figures(row: SeriesFigures | AverageFigures, *metrics: str) -> list[Cell]:
        if not marks:
            return [*(getattr(row, metric) for metric in metrics), ""]
        doubted = row.doubt.figures if row.doubt else []
        shown = (f"{_shown(getattr(row, name)):>5}{_MARK * (name in doubted)}" for name in metrics)
        return [*shown, marks[row.doubt.reason] if row.doubt else ""]

    if any(row.weighted for row in series):
        title = f"{title}\n{_WEIGHTED}".strip()
    _print_table(
        console,
        "model version class segment window TP FP FN TN precision recall F1 accuracy doubt",
        (
            (
                *(row.model, row.version, row.class_, segment_text(row.segment), row.window),
                *(row.tp, row.fp, row.fn, row.tn, *figures(row, *METRICS)),
            )
            for row in series
        ),
        title,
    )
    _print_table(
        console,
        "model version window average precision recall F1 doubt",
        (
            (row.model, row.version, row.window, row.average, *figures(row, "precision", "recall", "f1"))
            for row in report.averages
        ),
    )
    if marks:
        console.print(Text(f"\n{_DOUBTED}"))
    for reason, mark in marks.items():
        console.print(Text(f"{mark} {_shown(reason)}"))


def _print_estimates(console: Console, estimates: Sequence[EstimateRecord]) -> None:
    """Each reason is said once, under the table."""
    estimates = sorted(estimates, key=lambda row: (row.model, row.version))
    reasons = dict.fromkeys(row.reason for row in estimates if row.reason)
    marks = {reason: f"({number})" for number, reason in enumerate(reasons, 1)}
    _print_table(
        console,
        "model version class window predictions labelled maturity precision recall F1 note",
        (
            (
                *(row.model, row.version, row.class_, row.window, row.predictions, row.labelled),
                row.maturity,
                *(_with_bounds(row, metric) for metric in ("precision", "recall", "f1")),
                marks[row.reason] if row.reason else "",
            )
            for row in estimates
        ),
        _ESTIMATED,
    )
    for reason, mark in marks.items():
        console.print(Text(f"{mark} {_shown(reason)}"))


def _with_bounds(row: EstimateRecord, metric: str) -> str:
    bounds = " [{:.3f}, {:.3f}]".format(*row.bounds[metric]) if metric in row.bounds else ""
    return _shown(getattr(row, metric)) + bounds


def _alert_row(alert: AlertRecord) -> Sequence[Cell]:
    rose = alert.ceiling is not None and alert.figure > (alert.baseline or 0)
    return (
        *(alert.rule, alert.model, alert.version, alert.class_, segment_text(alert.segment)),
        *(alert.began_at or "", alert.fired_at or "", alert.resolved_at or "still firing"),
        *(alert.during, alert.ceiling if rose else alert.floor),
        "; ".join(segment_text(finding.segment) for finding in alert.segments),
        "; ".join(CAUSE_TEXT[Cause(cause)] for cause in alert.causes),
    )


def _print_table(console: Console, headings: str, rows: Iterable[Sequence[Cell]], title: str = "") -> None:
    """Columns that are empty throughout are left out."""
    cells = list(rows)
    columns = [(n, name) for n, name in enumerate(headings.split()) if any(row[n] != "" for row in cells)]
    if not columns:
        return
    padded = []  # by hand, since the library takes seconds over a thousand classes
    for n, name in columns:
        texts = [name.replace("_", " "), *(_shown(row[n]) for row in cells)]
        width, left = max(map(cell_len, texts)), isinstance(cells[0][n], str)
        gaps = (" " * (width - cell_len(text)) for text in texts)
        padded.append([text + gap if left else gap + text for text, gap in zip(texts, gaps, strict=True)])
    heading, *lines = map("   ".join, zip(*padded, strict=True))
    console.print()
    if title:
        console.print(Text(title))
    console.print(Text(heading, "bold"))
    rule = "-" if console.options.ascii_only else "─"
    console.out("\n".join([rule * cell_len(heading), *lines]), highlight=False)


def _shown(cell: Cell) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, str):  # users' text must not steer the terminal
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in cell)
    return f"{cell:.3f}" if isinstance(cell, float) else f"{cell:,}"
