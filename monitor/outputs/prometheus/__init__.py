"""The Prometheus exposition of a status."""

from monitor.outputs.prometheus.exposition import CONTENT_TYPE, render_metrics

__all__ = ["CONTENT_TYPE", "render_metrics"]
