import pytest
import yaml

from monitor.config import load_config, secrets
from monitor.doctor.findings import render, without_secrets
from monitor.errors import InputError
from tests.doctor.streams import cases, labels, predictions


def test_a_list_of_one_label_source_is_printed(fill, doctor):
    fill(predictions(cases()), labels(cases()))
    visit = doctor(labels=[{"topic": "labels", "max_silence": "2h"}])
    assert visit.faults == []
    assert visit.proposal.labels.max_silence == 2 * 3_600_000


def test_a_withheld_web_token_never_leaves_the_server_open():
    tree = {"web": {"token": "hush"}}
    text = render([], *without_secrets(tree, load_config(tree, environ={})))
    assert "hush" not in text
    printed = yaml.safe_load(text)
    with pytest.raises(InputError, match=r"web\.token: .* set the secret again"):
        secrets.read(load_config(printed, environ={}).web, "web", "token")
    supplied = load_config(printed, environ={"MONITOR_WEB__TOKEN": "hush"})
    assert secrets.read(supplied.web, "web", "token") == "hush"
