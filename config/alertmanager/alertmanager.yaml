# Critical alerts page through PagerDuty; every alert is posted to Slack. docs/runbook.md explains the rest.
# The two secret files are read when a notice is sent.
route:
  receiver: slack
  # One alert to a group. A group with one alert muted and another resolved is reported as wholly
  # resolved, and pages again when the mute ends.
  group_by: ["..."]
  group_wait: 30s
  group_interval: 1m
  repeat_interval: 24h
  routes:
    # To give a team its own tasks' alerts, match their `alert_labels` first, and add its receiver below:
    # - {matchers: [team="trust"], receiver: trust}
    - matchers: [severity="critical"]
      receiver: pagerduty
      continue: true
    - receiver: slack

inhibit_rules:
  # The rules keep a quality alert open while any of these four is, so no resolved notice is lost.
  - source_matchers: [alertname=~"ClassifierMonitorDown|ClassifierClockStalled|ClassifierPartitionStalled|ClassifierLabelsSilent"]
    target_matchers: [alertname="ClassifierQualityLow"]
    equal: [task]
  # The same for a flag rate, which needs no labels.
  - source_matchers: [alertname=~"ClassifierMonitorDown|ClassifierClockStalled|ClassifierPartitionStalled"]
    target_matchers: [alertname="ClassifierFlagRateChanged"]
    equal: [task]

receivers:
  - name: pagerduty
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/secrets/pagerduty-routing-key
        send_resolved: true
        severity: critical
        description: "{{ .CommonAnnotations.description }}"
        links:  # each is left out when it is empty
          - {text: Open the incident, href: "{{ .CommonAnnotations.incident_url }}"}
          - {text: Open the runbook, href: "{{ .CommonAnnotations.runbook_url }}"}
  - name: slack
    slack_configs:
      - api_url_file: /etc/alertmanager/secrets/slack-webhook-url
        send_resolved: true
        title: "[{{ .Status | toUpper }}] {{ .CommonAnnotations.summary }}"
        # Names come from events, and Slack would read <!channel> in one as a mention.
        text: |-
          {{ .CommonAnnotations.description | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}
          {{- with .CommonAnnotations.incident_url }}
          Incident: {{ . }}{{ end }}
          {{- with .CommonAnnotations.runbook_url }}
          Runbook: {{ . }}{{ end }}
