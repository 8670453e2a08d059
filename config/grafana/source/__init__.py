"""The source of config/grafana/dashboards, one module a dashboard."""
