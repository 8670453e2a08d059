from monitor.sources.kafka.kafka_python.clients import TIMEOUT_MS as TIMEOUT_MS  # MOVED
