import json
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics
from prometheus_client.parser import text_string_to_metric_families as parse_text

from monitor.addresses import Address
from monitor.cli import main
from monitor.config import load_config
from monitor.decode import Decoder, Intake
from monitor.errors import InputError
from monitor.events import Partition, Records
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.outputs.web import WebServer, documents
from tests.driver import START, pairs, row_of, samples, values_of
from tests.harness import programs, wait_until
from tests.harness.prometheus import Prometheus


def lint(text):
    done = subprocess.run(
        [programs.require("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


@pytest.mark.system
@pytest.mark.parametrize(
    ("name", "shown"), [('a"b\nc\\', 'a"b\nc\\'), ("<script>", "<script>"), ("\udca0", "\\udca0")]
)
def test_any_model_name_stays_text(name, shown, drive):
    driver = drive(segments=["user.land"], labels={"topic": "predictions"})
    record = {"prediction": 1, "label": 1, "score": 0.9, "model": name, "user": {"land": name}}
    records = Records(Partition("predictions", 0), [0], [START], [json.dumps(record).encode()])
    decoder = Decoder(driver.engine.config, Intake())
    driver.engine.process(decoder.decode_records(records, now=START), START)
    text = driver.metrics()
    assert values_of(text, "segment_f1_ratio", model=shown, segment_user_land=shown, window="all") == [1]
    assert lint(text) == (0, "")


@pytest.mark.system
def test_prometheus_stores_from_openmetrics_what_the_classic_text_says(drive, tmp_path):
    driver = drive(segments=["land"])
    for n, odd in enumerate(['a"b\nc\\', "\\n {x} # EOF", "é 猫\t\r,="]):
        driver.feed(pairs([(1, 1), (0, 1)], prefix=f"p{n}-", segment=(odd,)))
    status = Status(driver.engine.snapshot(), Reading(), Pipeline(caught_up=True))
    classic = [
        s for family in parse_text(documents.METRICS.render(status, {}, []).decode()) for s in family.samples
    ]
    expected = {
        frozenset({"__name__": s.name, **s.labels}.items()): s.value
        for s in classic
        if s.name.startswith("classifier_")
    }
    assert list(parse_openmetrics(documents.OPENMETRICS.render(status, {}, []).decode()))  # a strict parser
    with closing(WebServer(Address("127.0.0.1", 0))) as server:
        server.publish(status)
        (tmp_path / "prometheus").mkdir()
        with Prometheus(tmp_path / "prometheus", [str(server.address)]) as prometheus:
            wait_until(lambda: prometheus.query("classifier_build_info"), 30, "a scrape")
            stored = prometheus.query('{__name__=~"classifier_.+"}')
            known = json.loads(prometheus._get("/api/v1/metadata"))["data"]
    assert "classifier_events" in known  # only OpenMetrics names a counter without `_total`
    target = {("job", "classifier-monitor"), ("instance", str(server.address))}
    assert {frozenset(labels.items() - target): value for labels, value in stored} == {
        frozenset(label for label in labels if label[1]): value for labels, value in expected.items()
    }  # Prometheus drops empty labels


def test_every_line_is_as_the_library_would_write_it(drive):
    driver = drive(name='t"{0}', classes=["a", "{b}", "c\\"], segments=["land"])
    text = driver.feed(pairs([(0, 1), (2, 2)], segment=('a"b\n\\n {x} 猫',))).metrics()
    rewritten = generate_latest(SimpleNamespace(collect=lambda: parse_text(text))).decode()
    assert rewritten.splitlines() == text.splitlines()


@pytest.mark.system
def test_no_family_mixes_a_total_with_its_parts(drive):
    driver = drive(classes=["a", "b", "c"], segments=["land"])
    driver.feed(pairs([(0, 0), (0, 1)], segment=("de",)) + pairs([(2, 2)], prefix="us", segment=("us",)))
    text = driver.metrics()
    for family in ("window_outcomes", "segment_window_outcomes"):
        assert sum(values_of(text, family, window="all", outcome="tp")) == 2
    assert values_of(text, "average_f1_ratio", window="all", average="micro") == [pytest.approx(2 / 3)]
    assert values_of(text, "confusion_outcomes", window="all", predicted="a", actual="b") == [1]
    assert len(samples(text)) == sum(not line.startswith("#") for line in text.splitlines())
    assert lint(text) == (0, "")


def test_segment_fields_that_would_share_a_label_stay_apart(drive):
    text = drive(segments=["a.b", "A_B"]).feed(pairs([(1, 1)], segment=("x", "y"))).metrics()
    assert values_of(text, "segment_f1_ratio", window="all", segment_a_b_1="x", segment_a_b_2="y") == [1]
    assert values_of(text, "segment_field_info", field="A_B", label="segment_a_b_2") == [1]


def test_a_replay_names_its_mistakes_for_the_page(tmp_path, capsys):
    (tmp_path / "d.csv").write_text("id,score,label\nfine,0.9,1\nmissed,0.234,1\n")
    assert main(["replay", str(tmp_path / "d.csv"), "--json", "--html", str(tmp_path / "out.html")]) == 0
    assert row_of(json.loads(capsys.readouterr().out), "mistakes", id="missed")["score_at_least"] == 0.23


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("https://ml.example", "https://ml.example"),
        ("http://[::1]:10470/", "http://[::1]:10470"),
        ("https://ml.example/tasks/spam%20eu/", "https://ml.example/tasks/spam%20eu"),
    ],
)
def test_a_public_url_may_have_a_path(given, kept):
    assert load_config(environ={"MONITOR_WEB__PUBLIC_URL": given}).web.public_url == kept


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("ml.example", "an http or https URL"),
        ("ftp://ml.example", "an http or https URL"),
        ("https://ml.example:port", "an http or https URL"),
        ("https://ml.example/a b", "an http or https URL"),
        ("https://me:hunter2@ml.example", "no user name or password"),
        ("https://ml.example/?key=hunter2", "no query"),
        ("https://ml.example/#", "or fragment"),
        ('https://ml.example/"', 'write " as %22'),
        ("https://ml.example/<b>", "write < as %3C"),
    ],
)
def test_a_public_url_that_cannot_begin_a_link_is_refused(given, cause):
    with pytest.raises(InputError, match=f"web.public_url.*{cause}") as refused:
        load_config(environ={"MONITOR_WEB__PUBLIC_URL": given})
    assert "hunter2" not in str(refused.value)
