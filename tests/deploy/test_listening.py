"""The service is private unless told otherwise, and each container tells it."""

import json

import pytest

from monitor import cli
from monitor.addresses import Address
from tests.deploy.test_compose import SERVICES
from tests.deploy.test_dockerfile import IMAGE
from tests.harness.monitor import Monitor
from tests.harness.server import free_port, wait_until


def address_of(arguments):
    return cli._parser().parse_args(arguments).listen


def test_the_default_is_loopback():
    assert address_of(["run"]) == Address("127.0.0.1", 10470)


@pytest.mark.parametrize("arguments", [json.loads(IMAGE["CMD"]), SERVICES["monitor"]["command"]])
def test_a_container_takes_every_interface(arguments):
    assert address_of(arguments) == Address("", 10470)


def test_a_service_on_loopback_says_how_to_reach_it(tmp_path):
    with Monitor(tmp_path, {"kafka": {"bootstrap_servers": f"127.0.0.1:{free_port()}"}}) as monitor:
        wait_until(lambda: "Only this machine can connect" in monitor.log.read_text())
        assert f"--listen :{monitor.address.partition(':')[2]}" in monitor.log.read_text()
