# The common keys are shown with their defaults, so a real config needs only the ones that differ.
# The environment overrides any of them: MONITOR_KAFKA__BOOTSTRAP_SERVERS=kafka:9092
# Check a file with `monitor check --config FILE`. docs/reference/config.md lists every key.

name: classifier            # the task; also the model's name where events carry none

kafka:
  bootstrap_servers: localhost:9092
  client: kafka-python      # or confluent, from the `fast` extra

predictions:
  topic: predictions
  where: {}                 # keep only events whose fields have these values, as in {env: prod}
  fields:                   # a path into the body (payload.after.id), header:NAME, or key:
    id: id
    time: timestamp         # without it, the Kafka record's time
    prediction: prediction  # without it, score >= threshold
    score: score
    model: model
    version: version
    # weight: amount        # count each outcome this many times

labels:                     # one source, or a list of them
  topic: labels
  where: {}
  fields:
    id: id
    time: timestamp
    label: label
    # weight: sampling_weight

positive: 1                 # a value or a list; any other label is rejected
negative: 0
classes: []                 # listing classes makes the task multiclass
aliases: {}                 # second names for classes, such as {LABEL_1: 1}
ignore_labels: []           # labels that mean unlabelled, such as -100
unknown_classes: count      # as __other__; or reject
multilabel: false           # each event has a list of classes
threshold: 0.5              # in a multi-label task, also a map such as {spam: 0.8}
segments: []                # fields of the prediction to break figures down by

join:
  wait: 24h                 # the longest gap between the timestamps of a prediction and its label
  # grace: 24h              # how long after its own timestamp an event may arrive; follows `wait`
  settle: on_label          # or after_wait, when one class is labelled sooner than the other
  unlabelled: ignore        # or negative (clicks, chargebacks), or served (only mistakes are reported)

windows: [5m, 1h, 24h]
history: {by_minute: 7d, by_hour: 90d}    # how far back a period may reach
max_series: 1000            # combinations of model, version and segment

alerts:                     # or a floor, such as {metric: f1, below: 0.9}
  - {metric: precision, drop: 0.02}
  - {metric: recall, drop: 0.02}
  - {metric: flag_rate, change: 2, severity: warning}
alert_labels: {}            # added to every alert of the task, for routing, as in {team: trust}
accepted: []                # a new normal, such as {model: fraud, version: v2, since: 2026-03-01T12:00:00Z}

tradeoff:                   # goals for threshold advice
  beta: 1                   # above 1, recall weighs more than precision
  # costs: {fp: 1, fn: 5}
  min_precision: 0.9
  min_recall: 0.9
  thresholds: []            # export the figures that these would give

page:
  show_ids: false           # store and list mistakes by id

# web:
#   public_url: https://monitor.example.com    # where people open the page; alerts link to it

# To run many tasks, remove `name` and list them. The keys above are then their defaults.
# tasks:
#   - {name: spam, predictions: {where: {task: spam}}, labels: {where: {task: spam}}}
#   - teams/*.yaml          # a file for each task, relative to this one
