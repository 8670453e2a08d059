global:
  scrape_interval: 15s  # as in the PodMonitor and Grafana's data source
  evaluation_interval: 5s  # short, because the simulated incident lasts two minutes
rule_files: [rules.yaml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
scrape_configs:
  - job_name: classifier-monitor
    static_configs:
      - targets: ["monitor:10470"]
