from monitor.outputs.prometheus.rules.alerts import EVENTS_LOST, SILENT  # noqa: F401  # MOVED
