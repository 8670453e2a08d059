"""When a person is shown an estimate beside the counted figure."""

from monitor.outputs.report.model import EstimateRecord


def adds_to_counts(estimate: EstimateRecord) -> bool:
    """Where every prediction has a label, it would only repeat them."""
    return estimate.reason is not None or estimate.labelled < estimate.predictions
