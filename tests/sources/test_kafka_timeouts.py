"""Requests on confluent that a broker answers late, or never. A fault here may abort the whole process."""

import threading
from contextlib import closing

import pytest

from monitor.config.kafka import Kafka
from monitor.events import Partition
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.confluent import cluster
from tests.harness import Broker

ONLY = Partition("events", 0)


@pytest.mark.system
def test_a_request_that_gets_no_answer_in_time_fails_and_harms_no_later_one(tmp_path, monkeypatch):
    with Broker(tmp_path) as broker:
        broker.create_topic("events")
        broker.send("events", [b"a", b"b"])
        settings = Kafka(bootstrap_servers=broker.address, client="confluent")
        with closing(cluster.ConfluentGroupClient(settings, "group")) as client:
            for request in (
                lambda: client.end_offsets([ONLY]),  # while it looks for the leader
                lambda: client.offsets_at([ONLY], 0),  # and once it knows the leader
                lambda: client.commit({ONLY: 1}),
            ):
                broker.freeze()
                with monkeypatch.context() as patch, pytest.raises(Unavailable, match=r"[Tt]imed out"):
                    patch.setattr(cluster, "TIMEOUT", 0.3)
                    request()
                broker.thaw()
                assert client.end_offsets([ONLY]) == {ONLY: 2}

            broker.freeze()
            crash = threading.Timer(0.3, broker.stop)
            crash.start()
            with pytest.raises(Unavailable, match="no offset"):
                client.offsets_at([ONLY], 0)
            crash.join()
