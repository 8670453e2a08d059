"""`monitor compare` on the real broker, and against the service that reads it."""

import json

from monitor.cli import main
from monitor.units import MINUTE, wall_clock
from tests.harness import wait_until


def test_the_topics_and_the_service_give_the_same_difference(broker, topics, monitor, capsys):
    fields = {"id": "id", "prediction": "prediction", "model": "model"}
    monitor.config["predictions"]["fields"] = fields
    served = [{"id": n, "model": "old", "prediction": n % 2} for n in range(900)]
    served += [{"id": n, "model": "new", "prediction": n % 2 * (n % 3 > 0)} for n in range(900)]
    labels = [{"id": n, "label": n % 2} for n in range(900)]
    for topic, events in zip(topics, (served, labels), strict=True):
        broker.send(topic, events, timestamp_ms=wall_clock() - 5 * MINUTE)
    monitor.command()  # writes the config

    def compare(*source):
        status = main(["compare", "--baseline", "old", "--candidate", "new", "--json", *source])
        found = json.loads(capsys.readouterr().out or "{}")
        return status, found.get("paired"), round(found.get("difference") or 0, 9)

    assert compare("--config", str(monitor.config_file), "--kafka", "--from", "-1h") == (3, True, -0.2)
    with monitor:
        wait_until(
            lambda: compare("--url", f"http://{monitor.address}") == (3, False, -0.2),
            30,
            "the service's verdict",
        )


def test_the_service_counts_unusable_predictions_against_their_model(broker, topics, monitor, capsys):
    monitor.config["predictions"]["fields"] = {"id": "id", "prediction": "prediction", "model": "model"}
    served = [{"id": n, "model": "old", "prediction": n % 2} for n in range(900)]
    served += [{"id": n, "model": "new", "prediction": n % 2 if n % 3 else None} for n in range(900)]
    labels = [{"id": n, "label": n % 2} for n in range(900)]
    for topic, events in zip(topics, (served, labels), strict=True):
        broker.send(topic, events, timestamp_ms=wall_clock() - 5 * MINUTE)

    def answer():
        words = ["--baseline", "old", "--candidate", "new", "--json", "--url", f"http://{monitor.address}"]
        status = main(["compare", *words])
        return status, round(json.loads(capsys.readouterr().out or "{}").get("difference") or 0, 3)

    with monitor:
        wait_until(lambda: answer() == (3, -0.2), 30, "the service's verdict")
