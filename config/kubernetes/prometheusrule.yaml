# Written by `make generated` from the default output of `monitor rules`, which covers every task.
# Add the labels that your Prometheus' ruleSelector asks for. Keep the name: where there is no monitor to take
# `namespace` from, an alert finds this object's by it.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: classifier-monitor
spec:
  groups:
  - name: classifier-monitor
    rules:
    - record: task:alert_label:last
      expr: |-
        max by (task, label, value) (classifier_alert_label_info)
        or on (task, label)
        max by (task, label, value) (label_replace(label_replace(classifier_build_info{namespace!=""}, "value", "$1", "namespace", "(.*)"), "label", "namespace", "", ""))
        or on (task, label)
        (
          task:alert_label:last
          unless on (task) (classifier_alert_label_info or classifier_task_running == 1)
        )
        and on (task) (last_over_time(classifier_build_info[10m]) or ALERTS{alertname="ClassifierMonitorDown"})
    - alert: ClassifierQualityLow
      expr: |-
        max by (task, rule, metric, model, version, class, segment, severity) (classifier_alert_firing{metric!="flag_rate"}) == 1
        or
        max by (task, rule, metric, model, version, class, segment, severity) (ALERTS{alertname="ClassifierQualityLow", alertstate="firing"} unless on (task) classifier_task_removed)
        unless on (task) (
          classifier_alerts_held == 0
          unless on (task) ALERTS{alertname=~"ClassifierMonitorDown|ClassifierClockStalled|ClassifierPartitionStalled|ClassifierLabelsSilent"}
        )
      labels:
        severity: '{{ $labels.severity }}'
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier has got worse.
        description: '{{ $own := printf "task=%+q,rule=%+q,metric=%+q,model=%+q,version=%+q,class=%+q,segment=%+q" $labels.task $labels.rule $labels.metric $labels.model $labels.version $labels.class $labels.segment }}Model {{ $labels.model }}{{ with $labels.version }}, version {{ . }}{{ end }}, class {{ $labels.class }}{{ with $labels.segment }}, segment {{ . }}{{ end }} (task {{ $labels.task }}, rule {{ $labels.rule }}): {{ with printf `topk(1, timestamp(classifier_alert_description_info{%[1]s}) and on (instance) bottomk(1, classifier_alert_onset_timestamp_seconds{%[1]s}))` $own | query }}{{ first . | label "description" }}{{ else }}{{ $labels.metric }} was too low at the last check. The alert stays open until the monitor can check again.{{ end }}'
        incident_url: '{{ $own := printf "task=%+q,rule=%+q,metric=%+q,model=%+q,version=%+q,class=%+q,segment=%+q" $labels.task $labels.rule $labels.metric $labels.model $labels.version $labels.class $labels.segment }}{{ with printf `topk(1, timestamp(classifier_alert_incident_info{%[1]s}) and on (instance) bottomk(1, classifier_alert_onset_timestamp_seconds{%[1]s}))` $own | query }}{{ first . | label "url" }}{{ else }}{{ end }}'
    - alert: ClassifierFlagRateChanged
      expr: |-
        max by (task, rule, metric, model, version, class, segment, severity) (classifier_alert_firing{metric="flag_rate"}) == 1
        or
        max by (task, rule, metric, model, version, class, segment, severity) (ALERTS{alertname="ClassifierFlagRateChanged", alertstate="firing"} unless on (task) classifier_task_removed)
        unless on (task) (
          classifier_caught_up == 1
          unless on (task) ALERTS{alertname=~"ClassifierMonitorDown|ClassifierClockStalled|ClassifierPartitionStalled"}
        )
      labels:
        severity: '{{ $labels.severity }}'
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's flag rate has changed.
        description: '{{ $own := printf "task=%+q,rule=%+q,metric=%+q,model=%+q,version=%+q,class=%+q,segment=%+q" $labels.task $labels.rule $labels.metric $labels.model $labels.version $labels.class $labels.segment }}Model {{ $labels.model }}{{ with $labels.version }}, version {{ . }}{{ end }}, class {{ $labels.class }}{{ with $labels.segment }}, segment {{ . }}{{ end }} (task {{ $labels.task }}, rule {{ $labels.rule }}): {{ with printf `topk(1, timestamp(classifier_alert_description_info{%[1]s}) and on (instance) bottomk(1, classifier_alert_onset_timestamp_seconds{%[1]s}))` $own | query }}{{ first . | label "description" }}{{ else }}the flag rate was outside its limits at the last check. The alert stays open until the monitor can check again.{{ end }}'
        incident_url: '{{ $own := printf "task=%+q,rule=%+q,metric=%+q,model=%+q,version=%+q,class=%+q,segment=%+q" $labels.task $labels.rule $labels.metric $labels.model $labels.version $labels.class $labels.segment }}{{ with printf `topk(1, timestamp(classifier_alert_incident_info{%[1]s}) and on (instance) bottomk(1, classifier_alert_onset_timestamp_seconds{%[1]s}))` $own | query }}{{ first . | label "url" }}{{ else }}{{ end }}'
    - alert: ClassifierStoppedFlagging
      expr: |-
        (
          max by (task, model, version, class) (classifier_alert_missing_flags) >= 50
          or
          max by (task, model, version, class) (classifier_alert_missing_flags) and max by (task, model, version, class) (ALERTS{alertname="ClassifierStoppedFlagging", alertstate="firing"} unless on (task) classifier_task_removed)
        ) and on (task) classifier_caught_up == 1
        or
        max by (task, model, version, class) (ALERTS{alertname="ClassifierStoppedFlagging", alertstate="firing"} unless on (task) classifier_task_removed)
        unless on (task) classifier_caught_up == 1
      for: 5m
      labels:
        severity: critical
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier has stopped flagging.
        description: 'Model {{ $labels.model }}{{ with $labels.version }}, version {{ . }}{{ end }}, class {{ $labels.class }} (task {{ $labels.task }}): the model has stopped predicting this class.{{ if ge $value 50.0 }} Its usual share would have given about {{ printf "%.0f" $value }} flags, and there are none.{{ end }}'
    - alert: ClassifierMonitorDown
      expr: |-
        (
          max by (task) (
            last_over_time(classifier_build_info[10m])
            unless on (job, instance, task) last_over_time(classifier_task_removed[10m])
          )
          or max by (task) (ALERTS{alertname="ClassifierMonitorDown", alertstate="firing"} unless on (task) classifier_task_removed)
        )
        unless on (task) classifier_build_info
      for: 2m
      labels:
        severity: critical
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's monitor is down.
        description: 'Task {{ $labels.task }}: no monitor answers scrapes, so a fall in quality would go unseen.'
    - alert: ClassifierMonitorAbsent
      expr: |-
        absent(classifier_build_info)
        unless on () ALERTS{alertname="ClassifierMonitorDown"}
      for: 10m
      labels:
        severity: critical
        namespace: '{{ with query `label_replace(up{job="classifier-monitor",namespace!=""}, "value", "$1", "namespace", "(.*)") or on () label_replace(prometheus_rule_group_rules{rule_group=~".*/([^/]+)-classifier-monitor-[0-9a-f-]{36}[.]yaml;.*"}, "value", "$1", "rule_group", ".*/([^/]+)-classifier-monitor-[0-9a-f-]{36}[.]yaml;.*")` }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: Prometheus has found no classifier monitor.
        description: These rules are loaded, but no monitor{{ with $labels.task }} of task {{ . }}{{ end }} is scraped.
    - alert: ClassifierTaskStopped
      expr: |-
        max by (task) (min_over_time(classifier_task_running[1m])) == 0
        unless on (task) classifier_task_removed
        or
        max by (task) (ALERTS{alertname="ClassifierTaskStopped", alertstate="firing"} unless on (task) classifier_task_removed)
        unless on (task) classifier_build_info
      for: 3m
      labels:
        severity: critical
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier is not being monitored.
        description: '{{ $own := printf "task=%+q" $labels.task }}Task {{ $labels.task }} is stopped, so a fall in quality would go unseen.{{ range $n, $_ := printf `max by (reason) (classifier_task_stopped_info{%s})` $own | query | sortByLabel "reason" }}{{ if $n }}{{ end }} {{ .Labels.reason }}{{ end }}'
    - alert: ClassifierPartitionStalled
      expr: max by (task, topic, partition) (last_over_time(classifier_kafka_stalled_offset[2m]))
      for: 2m
      labels:
        severity: critical
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's monitor is stuck at a record that Kafka cannot serve.
        description: 'Task {{ $labels.task }}: Kafka cannot serve topic {{ $labels.topic }}, partition {{ $labels.partition }}, offset {{ printf "%.0f" $value }}. Reading is stuck there, so quality rules are held.'
    - alert: ClassifierClockStalled
      expr: |-
        (
          max by (task) (max_over_time(classifier_caught_up[2m])) == 0
          or
          time() - max by (task) (classifier_clock_timestamp_seconds) > 120
        )
        unless on (task) (ALERTS{alertname="ClassifierPartitionStalled"} unless on (task) max by (task) (ALERTS{alertname="ClassifierClockStalled", alertstate="firing"} unless on (task) classifier_task_removed))
        or
        max by (task) (ALERTS{alertname="ClassifierClockStalled", alertstate="firing"} unless on (task) classifier_task_removed)
        unless on (task) classifier_build_info
      for: 3m
      labels:
        severity: critical
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's figures are out of date.
        description: '{{ $own := printf "task=%+q" $labels.task }}Task {{ $labels.task }}: the monitor has not caught up with Kafka, so quality rules are held.{{ with printf `max(classifier_clock_timestamp_seconds{%s}) > 0` $own | query }} Its figures stand at {{ first . | value | humanizeTimestamp }}.{{ end }}{{ with printf `max(sum by (instance) (classifier_kafka_lag_records{%s})) > 0` $own | query }} It has {{ first . | value | printf "%.0f" }} records to read.{{ end }}{{ if printf `max(classifier_kafka_connected{%s}) == 0` $own | query }} The brokers do not answer, or a topic is missing.{{ end }}'
    - alert: ClassifierEventsLost
      expr: |-
        (
          max by (task, stream, reason) (classifier_feed_hold_until_timestamp_seconds)
        ) and on (task) classifier_caught_up == 1
        or
        max by (task, stream, reason) (ALERTS{alertname="ClassifierEventsLost", alertstate="firing"} unless on (task) classifier_task_removed)
        unless on (task) classifier_caught_up == 1
      labels:
        severity: critical
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's feed is losing events, which skews its figures.
        description: '{{ $own := printf "task=%+q,stream=%+q,reason=%+q" $labels.task $labels.stream $labels.reason }}Task {{ $labels.task }}: enough {{ $labels.stream }} were rejected or lost, as {{ $labels.reason }}, to explain a change in the model''s figures, so the rules that they affect are held. Mend the feed.{{ with printf `max(classifier_feed_hold_until_timestamp_seconds{%s})` $own | query }} If no more are lost, the hold ends by {{ first . | value | humanizeTimestamp }}.{{ end }}'
    - alert: ClassifierPredictionsSilent
      expr: |-
        (
          max by (task) (
            classifier_clock_timestamp_seconds
            - ignoring (stream) classifier_last_event_timestamp_seconds{stream="predictions"}
            > ignoring (stream) classifier_max_silence_seconds{stream="predictions"}
            and classifier_caught_up == 1
          )
        ) and on (task) classifier_caught_up == 1
        or
        max by (task) (ALERTS{alertname="ClassifierPredictionsSilent", alertstate="firing"} unless on (task) classifier_task_removed)
        unless on (task) classifier_caught_up == 1
      labels:
        severity: critical
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's predictions have stopped.
        description: '{{ $own := printf "task=%+q" $labels.task }}Task {{ $labels.task }}: no predictions have been accepted{{ with printf `max(classifier_last_event_timestamp_seconds{%s,stream="predictions"})` $own | query }} since {{ first . | value | humanizeTimestamp }}{{ end }}{{ with printf `max(classifier_max_silence_seconds{%s,stream="predictions"})` $own | query }}; predictions.max_silence is {{ first . | value | humanizeDuration }}{{ end }}.'
    - alert: ClassifierLabelsSilent
      expr: |-
        (
          max by (task) (
            classifier_clock_timestamp_seconds
            - ignoring (stream) classifier_last_event_timestamp_seconds{stream="labels"}
            > ignoring (stream) classifier_max_silence_seconds{stream="labels"}
            and classifier_caught_up == 1
          )
        ) and on (task) classifier_caught_up == 1
        or
        max by (task) (ALERTS{alertname="ClassifierLabelsSilent", alertstate="firing"} unless on (task) classifier_task_removed)
        unless on (task) classifier_caught_up == 1
      labels:
        severity: critical
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's labels have stopped.
        description: '{{ $own := printf "task=%+q" $labels.task }}Task {{ $labels.task }}: no labels have been accepted{{ with printf `max(classifier_last_event_timestamp_seconds{%s,stream="labels"})` $own | query }} since {{ first . | value | humanizeTimestamp }}{{ end }}{{ with printf `max(classifier_max_silence_seconds{%s,stream="labels"})` $own | query }}; labels.max_silence is {{ first . | value | humanizeDuration }}{{ end }}.{{ if printf `max by (source) (classifier_label_source_silent{%s}) == 1` $own | query }} Silent sources: {{ range $n, $_ := printf `max by (source) (classifier_label_source_silent{%s}) == 1` $own | query | sortByLabel "source" }}{{ if $n }}, {{ end }}{{ .Labels.source }}{{ end }}.{{ end }}'
    - alert: ClassifierRejectsHigh
      expr: |-
        max by (task, stream) (
          (sum without (reason) (
            (
              classifier_rejected_events_total and on (job, instance) (
                time() - process_start_time_seconds < 900 + 900
                unless process_start_time_seconds == process_start_time_seconds offset 15m
              )
              or
              (classifier_rejected_events_total unless classifier_rejected_events_total offset 15m)
              and on (job, instance) classifier_build_info offset 15m
            )
            unless increase(classifier_rejected_events_total[15m]) > classifier_rejected_events_total
            or increase(classifier_rejected_events_total[15m])
          ) >= 10)
          /
          (
            (
              classifier_events_total and on (job, instance) (
                time() - process_start_time_seconds < 900 + 900
                unless process_start_time_seconds == process_start_time_seconds offset 15m
              )
              or
              (classifier_events_total unless classifier_events_total offset 15m)
              and on (job, instance) classifier_build_info offset 15m
            )
            unless increase(classifier_events_total[15m]) > classifier_events_total
            or increase(classifier_events_total[15m])
          )
        ) > 0.05
      for: 5m
      labels:
        severity: warning
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: Many of a classifier's events cannot be used.
        description: '{{ $own := printf "task=%+q,stream=%+q" $labels.task $labels.stream }}Task {{ $labels.task }}: {{ $value | humanizePercentage }} of {{ $labels.stream }} were rejected in the last 15 minutes, as {{ range $n, $_ := printf `max by (reason) ( ( classifier_rejected_events_total{%[1]s} and on (job, instance) ( time() - process_start_time_seconds < 900 + 900 unless process_start_time_seconds == process_start_time_seconds offset 15m ) or (classifier_rejected_events_total{%[1]s} unless classifier_rejected_events_total{%[1]s} offset 15m) and on (job, instance) classifier_build_info offset 15m ) unless increase(classifier_rejected_events_total{%[1]s}[15m]) > classifier_rejected_events_total{%[1]s} or increase(classifier_rejected_events_total{%[1]s}[15m]) ) > 0` $own | query | sortByLabel "reason" }}{{ if $n }}, {{ end }}{{ .Labels.reason }}{{ end }}.'
    - alert: ClassifierLabelsUnmatched
      expr: |-
        max by (task) (
          (
            delta(classifier_waiting_events{stream="labels"}[1h])
            +
            (
              (
                classifier_expired_events_total{stream="labels"} and on (job, instance) (
                  time() - process_start_time_seconds < 3600 + 900
                  unless process_start_time_seconds == process_start_time_seconds offset 1h
                )
                or
                (classifier_expired_events_total{stream="labels"} unless classifier_expired_events_total{stream="labels"} offset 1h)
                and on (job, instance) classifier_build_info offset 1h
              )
              unless increase(classifier_expired_events_total{stream="labels"}[1h]) > classifier_expired_events_total{stream="labels"}
              or increase(classifier_expired_events_total{stream="labels"}[1h])
            ) >= 20
          )
          /
          ((
            (
              classifier_events_total{stream="labels"} and on (job, instance) (
                time() - process_start_time_seconds < 3600 + 900
                unless process_start_time_seconds == process_start_time_seconds offset 1h
              )
              or
              (classifier_events_total{stream="labels"} unless classifier_events_total{stream="labels"} offset 1h)
              and on (job, instance) classifier_build_info offset 1h
            )
            unless increase(classifier_events_total{stream="labels"}[1h]) > classifier_events_total{stream="labels"}
            or increase(classifier_events_total{stream="labels"}[1h])
          ) > 0)
        ) > 0.2
        or
        0 * (max by (task) (classifier_label_warning{code="labels_unmatched"}) == 1)
      for: 15m
      labels:
        severity: warning
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: Many of a classifier's labels match no prediction.
        description: 'Task {{ $labels.task }}: {{ if gt $value 0.0 }}{{ $value | humanizePercentage }} of the last hour''s{{ else }}most recent{{ end }} labels match no prediction.'
    - alert: ClassifierLabelsBiased
      expr: |-
        (
          max by (task) (classifier_label_warning{code="biased_labels"}) == 1
        ) and on (task) classifier_caught_up == 1
        or
        max by (task) (ALERTS{alertname="ClassifierLabelsBiased", alertstate="firing"} unless on (task) classifier_task_removed)
        unless on (task) classifier_caught_up == 1
      for: 15m
      labels:
        severity: warning
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's labels are a biased sample.
        description: 'Task {{ $labels.task }}: the labelled predictions are no fair sample, so the counted metrics are off. The monitor''s page has the estimates, and says what to do.'
    - alert: ClassifierSeriesOverflow
      expr: |-
        max by (task) (
          (
            classifier_folded_predictions_total and on (job, instance) (
              time() - process_start_time_seconds < 3600 + 900
              unless process_start_time_seconds == process_start_time_seconds offset 1h
            )
            or
            (classifier_folded_predictions_total unless classifier_folded_predictions_total offset 1h)
            and on (job, instance) classifier_build_info offset 1h
          )
          unless increase(classifier_folded_predictions_total[1h]) > classifier_folded_predictions_total
          or increase(classifier_folded_predictions_total[1h])
        ) > 0
      labels:
        severity: warning
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier has too many series.
        description: 'Task {{ $labels.task }}: there are more models, versions and segments than max_series. About {{ printf "%.0f" $value }} predictions of the last hour were counted under __other__.'
    - alert: ClassifierMetricsLeftOut
      expr: max by (task) (classifier_series_left_out) > 0
      for: 15m
      labels:
        severity: warning
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's monitor leaves series out of its metrics.
        description: 'Task {{ $labels.task }}: there are too many series to export, so dashboards lack some. The monitor''s page has all.'
    - alert: ClassifierKafkaGap
      expr: |-
        max by (task, cause) (
          (
            classifier_kafka_gaps_total and on (job, instance) (
              time() - process_start_time_seconds < 3600 + 900
              unless process_start_time_seconds == process_start_time_seconds offset 1h
            )
            or
            (classifier_kafka_gaps_total unless classifier_kafka_gaps_total offset 1h)
            and on (job, instance) classifier_build_info offset 1h
          )
          unless increase(classifier_kafka_gaps_total[1h]) > classifier_kafka_gaps_total
          or increase(classifier_kafka_gaps_total[1h])
        ) > 0
      labels:
        severity: warning
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's monitor missed records.
        description: 'Task {{ $labels.task }}: records were gone from Kafka before they were read ({{ $labels.cause }}). The figures leave them out.'
    - alert: ClassifierRuleMatchesNothing
      expr: |-
        (
          max by (task, rule) (classifier_rule_targets) == 0
          and on (task) (classifier_window_predictions{window!="all"} > 0 or max by (task) (ALERTS{alertname="ClassifierRuleMatchesNothing", alertstate="firing"} unless on (task) classifier_task_removed))
        ) and on (task) classifier_caught_up == 1
        or
        max by (task, rule) (ALERTS{alertname="ClassifierRuleMatchesNothing", alertstate="firing"} unless on (task) classifier_task_removed)
        unless on (task) classifier_caught_up == 1
      for: 15m
      labels:
        severity: warning
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's alert rule matches nothing.
        description: 'Task {{ $labels.task }}: rule {{ $labels.rule }} matches no series, so it cannot fire. Compare its model, version, class and segment with the traffic.'
    - alert: ClassifierBaselineSlid
      expr: |-
        (
          max by (task, rule, metric, model, version) (classifier_alert_baseline_slid_from_ratio)
        ) and on (task) classifier_caught_up == 1
        or
        max by (task, rule, metric, model, version) (ALERTS{alertname="ClassifierBaselineSlid", alertstate="firing"} unless on (task) classifier_task_removed)
        unless on (task) classifier_caught_up == 1
      for: 15m
      labels:
        severity: warning
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier has slowly got worse.
        description: 'Task {{ $labels.task }}: the usual {{ $labels.metric }} of {{ $labels.model }} was {{ $value | printf "%.3f" }}, and has fallen too slowly for rule {{ $labels.rule }} to fire.'
    - alert: ClassifierReloadFailed
      expr: min by (task) (classifier_config_last_reload_successful) == 0
      for: 5m
      labels:
        severity: warning
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's monitor refused its new config.
        description: 'Task {{ $labels.task }}: the old config is still in use, and a restart would fail. The log says why.'
    - alert: ClassifierStateDamaged
      expr: max by (task) (classifier_damaged_states) > 0
      labels:
        severity: warning
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's monitor found its state damaged.
        description: 'Task {{ $labels.task }}: damaged state was set aside. The log says what may be missing.'
    - alert: ClassifierAlertLabelDropped
      expr: max by (task, label) (classifier_alert_label_info{label!~"team|owner|service|namespace"})
      for: 5m
      labels:
        severity: warning
        team: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="team"} or on () task:alert_label:last{task=%+[1]q,label="team"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        owner: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="owner"} or on () task:alert_label:last{task=%+[1]q,label="owner"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        service: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="service"} or on () task:alert_label:last{task=%+[1]q,label="service"}` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
        namespace: '{{ with printf `classifier_alert_label_info{task=%+[1]q,label="namespace"} or on () task:alert_label:last{task=%+[1]q,label="namespace"} or on () label_replace(classifier_build_info{task=%+[1]q}, "value", "$1", "namespace", "(.*)")` $labels.task | query }}{{ sortByLabel "value" . | first | label "value" }}{{ end }}'
      annotations:
        summary: A classifier's alerts lack one of its labels.
        description: 'Task {{ $labels.task }}: the rules do not know the label {{ $labels.label }}, so its alerts may be routed wrongly. Print them again with `monitor rules --config`.'
