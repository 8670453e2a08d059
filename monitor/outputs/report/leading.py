"""When a person is shown an estimate beside the counted figure."""

from monitor.outputs.report.model import EstimateRecord, Report


def shown_estimates(report: Report) -> list[EstimateRecord]:
    """Where every prediction has a truth, by a label or by silence, one would only repeat the counts."""
    outcomes = {
        (row.model, row.version, row.class_, row.window): row.tp + row.fp + row.fn + row.tn
        for row in report.series
        if not row.segment
    }

    def adds_to_counts(row: EstimateRecord) -> bool:
        counted = outcomes.get((row.model, row.version, row.class_, row.window), 0)
        if row.labelled == row.predictions:
            return row.reason is not None
        return row.reason is not None or row.maturity < 1 or counted != row.predictions

    return list(filter(adds_to_counts, report.estimates))
