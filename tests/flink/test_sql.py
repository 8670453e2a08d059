"""What `monitor flink` prints and refuses. These need no Flink."""

import pytest

from monitor.cli import main
from monitor.config import Config
from monitor.errors import InputError
from monitor.flink import flink_job


def test_the_default_config_gives_an_exactly_once_job_with_bounded_state(capsys):
    assert main(["flink"]) == 0
    sql = capsys.readouterr().out
    assert "'sink.delivery-guarantee' = 'exactly-once'" in sql
    assert f"SET 'table.exec.state.ttl' = '{5 * 86_400_000} ms';" in sql


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"predictions": {"items": "rows", "fields": {"score": "item:"}}}, "predictions.items"),
        ({"predictions": {"fields": {"probabilities": "p"}}}, "predictions.fields.probabilities"),
        ({"predictions": {"score_is": "confidence"}}, "predictions.score_is"),
        ({"labels": {"date_order": "day_first"}}, "labels.date_order"),
        ({"labels": {"topic": "predictions"}}, "labels.topic"),
        ({"schema_registry": {"url": "http://127.0.0.1:1"}}, "schema_registry"),
        ({"labels": [{"topic": "a", "role": "proxy"}, {"topic": "b"}]}, r"labels\[0\].role"),
        ({"labels": [{"topic": "a"}, {"topic": "b"}]}, "labels"),
        ({"classes": ["a", "b"], "multilabel": True}, "multilabel"),
        (
            {side: {"fields": {"id": ["a", "b"]}} for side in ("predictions", "labels")},
            "predictions.fields.id",
        ),
        ({"sample": 0.5}, "sample"),
        ({"join": {"unlabelled": "served"}}, "join.unlabelled"),
        ({"windows": ["90s"]}, "windows"),
        ({"page": {"show_ids": True}}, "page.show_ids"),
        ({"kafka": {"options": {"request.timeout.ms": "1000"}}}, "kafka.options"),
        ({"kafka": {"ssl": {"certificate_file": "c.pem"}}}, "kafka.ssl.certificate"),
        ({"kafka": {"sasl": {"mechanism": "OAUTHBEARER"}}}, "kafka.sasl.mechanism"),
    ],
)
def test_a_setting_that_the_job_cannot_honour_is_refused_by_name(settings, key):
    with pytest.raises(InputError, match=f"^{key}: "):
        flink_job(Config.model_validate(settings))


def test_the_key_for_state_formats_is_to_be_removed():
    with pytest.raises(ValueError, match="remove `flink_state_format`"):
        Config.model_validate({"join": {"flink_state_format": 2}})


def test_the_job_may_not_write_into_its_own_input():
    with pytest.raises(ValueError, match=r"join\.deltas_topic"):
        Config.model_validate({"join": {"deltas_topic": "labels"}})


def test_users_text_cannot_end_a_literal_and_secrets_stay_out():
    def job(text):
        sasl = {"mechanism": "PLAIN", "username": text, "password": "hunter2"}
        streams = {"predictions": {"where": {text: text}, "fields": {"id": text}}, "segments": [text]}
        return flink_job(Config.model_validate({"name": text, "kafka": {"sasl": sasl}} | streams))

    hostile, plain = job("x'); drop table t; --\n/*"), job("x")
    assert "drop table" not in hostile
    assert "hunter2" not in hostile
    assert [hostile.count(mark) for mark in ("'", ";", "\n")] == [
        plain.count(mark) for mark in ("'", ";", "\n")
    ]


def test_the_deltas_topic_refuses_what_it_cannot_carry():
    with pytest.raises(ValueError, match=r"deltas_topic: .*multilabel"):
        Config.model_validate({"classes": ["a"], "multilabel": True, "join": {"deltas_topic": "deltas"}})
