"""When a person is shown an estimate beside the counted figure."""

from monitor.outputs.report.model import EstimateRecord, Report


def shown_estimates(report: Report) -> list[EstimateRecord]:
    """Where every prediction has a truth, by a label or by silence, one would only repeat the counts."""
    outcomes = {
        (row.model, row.version, row.class_, row.window): row.tp + row.fp + row.fn + row.tn
        for row in report.series
        if not row.segment
    }

    def is_complete(row: EstimateRecord) -> bool:
        counted = outcomes.get((row.model, row.version, row.class_, row.window))
        return row.labelled == row.predictions or (row.maturity == 1 and counted == row.predictions)

    return [row for row in report.estimates if row.reason or not is_complete(row)]
