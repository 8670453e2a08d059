from monitor.outputs.prometheus.rules.alerts import FLAG_RATE, QUALITY  # noqa: F401  # MOVED
