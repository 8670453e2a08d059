from monitor.replay import TopicSource as KafkaSource  # MOVED
from monitor.sources.kafka.reader import faults_explained  # MOVED

__all__ = ["KafkaSource", "faults_explained"]
