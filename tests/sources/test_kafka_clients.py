"""Choosing between the client libraries, and what is particular to confluent."""

import subprocess
import sys
from contextlib import closing

import pytest

from monitor.config.kafka import Kafka
from monitor.errors import InputError
from monitor.events import Partition
from monitor.sources.kafka.confluent.properties import properties
from monitor.sources.kafka.libraries import check_settings, open_client
from tests.harness import free_port, wait_until
from tests.harness.monitor import Monitor

LIBRARIES = ["kafka-python", "confluent"]
SECRET = "s3cret-value"
ONLY_ONE_LIBRARY = """
import sys
import monitor.commands.run
from monitor.config.kafka import Kafka
from monitor.sources.kafka.libraries import open_client, open_group_client
settings = Kafka(bootstrap_servers=sys.argv[1], client=sys.argv[2])
open_client(settings, keys=False, headers=False).close()
open_group_client(settings, "group").close()
print(*{"kafka", "confluent_kafka"} & set(sys.modules))
"""
WITHOUT_THE_EXTRA = """
import runpy, sys
sys.modules["confluent_kafka"] = None
runpy.run_module("monitor", run_name="__main__")
"""


def python(*arguments):
    return subprocess.run([sys.executable, "-c", *arguments], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("library", LIBRARIES)
def test_only_the_chosen_library_is_loaded_and_it_is_quiet(broker, library):
    done = python(ONLY_ONE_LIBRARY, broker.address, library)
    assert (done.stdout, done.stderr) == ("confluent_kafka\n" if library == "confluent" else "kafka\n", "")


def test_without_the_extra_the_service_says_how_to_install_it(tmp_path):
    kafka = {"client": "confluent", "bootstrap_servers": f"127.0.0.1:{free_port()}"}
    command = Monitor(tmp_path, {"kafka": kafka}).command()
    done = python(WITHOUT_THE_EXTRA, *command[command.index("run") :])
    assert done.returncode == 2 and ".[fast]" in done.stderr


def test_both_libraries_give_a_topic_the_same_id(broker, topics):
    """Or changing `kafka.client` would look like a recreated topic."""
    described = []
    for library in LIBRARIES:
        with closing(
            open_client(Kafka(bootstrap_servers=broker.address, client=library), keys=False, headers=False)
        ) as client:
            described.append(client.describe(topics))
    assert described[0] == described[1]
    assert described[0][topics[0]].id


def test_librdkafka_reads_though_its_group_has_no_coordinator(secured):
    secured.create_topic("uncoordinated")
    secured.send("uncoordinated", [b"a"])
    with closing(
        open_client(Kafka(bootstrap_servers=secured.address, client="confluent"), keys=False, headers=False)
    ) as client:
        client.assign({Partition("uncoordinated", 0): 0})
        [records] = wait_until(lambda: client.poll(0.1))
    assert records.values == [b"a"]
    assert "__consumer_offsets" not in secured.admin.list_topics()


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("enable.partition.eof", "false", "cannot be set"),
        ("topic.auto.offset.reset", "latest", "cannot be set"),
        ("enable.ssl.certificate.verification", "false", "cannot be set"),
        ("debug", "all", "cannot be set"),
        ("fetch.max.wait.ms", SECRET, "unknown option for confluent"),
        ("fetch.wait.max.ms", SECRET, "librdkafka does not take this value"),
        ("fetch.max.bytes", "2048", "`fetch.max.bytes` must be >= `message.max.bytes`"),
    ],
)
def test_a_bad_option_is_named_and_not_quoted(name, value, expected):
    with pytest.raises(InputError) as error:
        check_settings(Kafka(client="confluent", options={"client.rack": "a", name: value}))
    assert str(error.value).startswith(f"kafka.options.{name}: {expected}")
    assert SECRET not in str(error.value)


def test_an_option_overrides_our_default():
    assert properties(Kafka(options={"fetch_wait_max_ms": 20}))["fetch.wait.max.ms"] == "20"
