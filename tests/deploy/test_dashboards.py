"""Every dashboard query, against a real Prometheus that scrapes the product's own servers.

Two serve one binary task in an incident. Multiclass metrics come from a third, under the same names. A fourth
serves another task, with two segment fields and a link.
"""

import json
import math
import re
import time
from contextlib import ExitStack, closing
from urllib.parse import urlencode

import pytest
import yaml

from config.generate import CONFIG
from config.grafana.source.promql import gauge
from monitor.addresses import Address
from monitor.events import Partition
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.outputs.web import WebServer
from monitor.units import HOUR, MINUTE, SECOND
from tests.deploy.grafana import DASHBOARDS, SCRAPE_SECONDS, fill, overrides, queries, variables
from tests.driver import START, Driver, confusion, pairs, row_of
from tests.harness import Prometheus, wait_until
from tests.oracle import L, P
from tests.rules.promtool import check_query, life, series

TASK, MODEL = "spam (eu)", r"spam+filter [b|c]\v1.2*"
[QUALITY] = (board for board in DASHBOARDS if "model" in variables(board))
[FLEET] = (board for board in DASHBOARDS if "task" not in variables(board))
CHOSEN = {"task": TASK, "field": "segment_language"}

SPAM = {
    "name": TASK,
    "segments": ["language"],
    "alerts": [
        *({"metric": metric, "drop": 0.02} for metric in ("precision", "recall", "f1")),
        {"metric": "flag_rate", "change": 2},
    ],
}
FRAUD = {
    "name": "fraud",
    "segments": ["user.country", "device"],
    "windows": ["1h"],
    "alerts": [{"metric": "precision", "below": 0.9}],
    "web": {"public_url": "https://ml.example/fraud"},
}
# Each minute's outcomes, before the incident and during it.
CELLS = {
    ("<b>DE", "app"): (confusion(tp=90, fn=10), confusion(tp=10, fp=80, fn=10)),
    ("<b>DE", "web"): (confusion(tp=30, tn=5), confusion(tp=3, fp=27, tn=5)),
    ("FR", "app"): (confusion(tp=50, fp=1),) * 2,
    ("FR", "web"): (confusion(tp=50, fn=7),) * 2,
    ("US", "web"): (confusion(fn=2),) * 2,
    ("JP", "web"): (confusion(tn=2),) * 2,
}

each_dashboard = pytest.mark.parametrize("board", DASHBOARDS, ids=lambda board: board["uid"])


class Scraped(Prometheus):
    """Answers as of the instant `at`."""

    def __init__(self, directory, targets, multiclass, fraud):
        super().__init__(directory, targets, [CONFIG / "prometheus/rules.yaml"])
        self.targets, self.at = targets, None
        wanted = {
            "source_labels": ["__name__"],
            "regex": "classifier_(average|confusion)_.*",
            "action": "keep",
        }
        self._config["scrape_configs"] += [
            {
                "job_name": "multiclass",
                "static_configs": [{"targets": [multiclass]}],
                "metric_relabel_configs": [wanted],
            },
            {"job_name": "fraud", "static_configs": [{"targets": [fraud]}]},
        ]

    def ask(self, board, query, **chosen):
        text = fill(board, query.text, CHOSEN | chosen)
        answer = json.loads(self._get("/api/v1/query?" + urlencode({"query": text, "time": self.at})))
        return {
            frozenset(each["metric"].items()): float(each["value"][1]) for each in answer["data"]["result"]
        }

    def options(self, board, name, **chosen):
        text = fill(board, variables(board)[name]["query"], CHOSEN | chosen)
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", text).groups()
        return json.loads(self._get(f"/api/v1/label/{label}/values?" + urlencode({"match[]": series})))[
            "data"
        ]


def window_for(query):
    """The last 5 minutes are immature, so they have no line for a mature estimate."""
    return "all" if query.legend.endswith(" estimated") else "5m"


def always_drawn(board):
    """Not every metric's rule fires here."""
    return [query for query in queries(board) if not query.legend.endswith("alert firing")]


def line_of(title, legend):
    [query] = (
        query for query in queries(QUALITY) if query.place[:-2] == title and query.legend.endswith(legend)
    )
    return query


def query_at(place):
    [query] = (query for query in queries(QUALITY) if query.place == place)
    return query


@pytest.fixture(scope="module")
def fraud(tmp_path_factory):
    """Precision falls in one country after ten minutes."""
    with closing(Driver(tmp_path_factory.mktemp("fraud"), **FRAUD)) as driver:
        for minute in range(14):
            now = START + minute * MINUTE
            for segment, outcomes in CELLS.items():
                driver.feed(pairs(outcomes[minute >= 10], now, str(segment), segment=segment), now)
        yield driver.feed(watermark=now + MINUTE)


def spam_events(minute):
    """From minute 20, MODEL flags much that is not spam. Its rival always did.

    A tenth get no label, nor do half of the false flags. Half of the labels take a minute.
    """
    now = START + minute * MINUTE
    for model, version, fp in ((MODEL, "", 60 if minute >= 20 else 2), ("rival", "v2", 80)):
        for n, (predicted, truth) in enumerate(confusion(tp=40, fp=fp, fn=3, tn=60)):
            id, score = f"{model}-{minute}-{n}", 0.1 + 0.5 * predicted + 0.2 * truth
            segment = ("de" if predicted > truth or n % 2 else "en",)
            yield P(id, now, predicted, model=model, version=version, score=score, segment=segment)
            if n % (2 if predicted > truth else 10):
                yield L(id, now + MINUTE * (n % 4 < 2), truth)


def spam_traffic(minute):
    now = START + minute * MINUTE
    events = [event for made in range(max(minute - 1, 0), minute + 1) for event in spam_events(made)]
    return [event for event in events if event.time == now], now + SECOND


def publish(driver, *servers):
    pipeline = Pipeline(
        connected=True, caught_up=True, lag={Partition("labels", 0): 3}, checkpointed_at=START
    )
    for server in servers:
        server.publish(Status(driver.engine.snapshot(), Reading(), pipeline, process=driver.engine.config))


@pytest.fixture(scope="module")
def scraped(tmp_path_factory, fraud):
    """As of an incident, since some panels are empty without one."""
    folder = tmp_path_factory.mktemp("dashboards")
    with ExitStack() as stack:
        servers = [stack.enter_context(closing(WebServer(Address("127.0.0.1", 0)))) for _ in range(4)]
        spam = stack.enter_context(closing(Driver(folder / "spam", **SPAM)))
        for minute in range(25):
            spam.feed(*spam_traffic(minute))
        classes = stack.enter_context(closing(Driver(folder / "classes", name=TASK, classes=["a", "b", "c"])))
        for now in (START, START + HOUR):
            classes.feed(pairs([(0, 0), (1, 2)] * 200, now, model=MODEL, version=""), now)
        publish(spam, *servers[:2])
        publish(classes, servers[2])
        publish(fraud, servers[3])
        first, second, third, fourth = (str(server.address) for server in servers)
        prometheus = stack.enter_context(Scraped(folder / "prometheus", [first, second], third, fourth))

        def wait_for(query, count):
            wait_until(lambda: len(prometheus.query(query)) == count, 60, query)

        wait_for("up == 1", 4)
        spam.feed(*spam_traffic(25))  # so that counters move
        publish(spam, *servers[:2])
        wait_for("increase(classifier_label_delay_seconds_count[1m]) > 0", 2)
        wait_for('count by (task) (ALERTS{alertstate="firing"})', 2)
        prometheus.at, prometheus.report = time.time(), spam.report()
        wait_for(f"timestamp(up) > {prometheus.at}", 4)  # no scrape from before then is still on its way
        yield prometheus


@each_dashboard
@pytest.mark.system
def test_every_query_returns_numbers_and_the_labels_that_its_legend_names(scraped, board):
    for query in always_drawn(board):
        answer = scraped.ask(board, query, window=window_for(query))
        assert answer and all(map(math.isfinite, answer.values())), query
        # The model that fires has no version, and only a `*` rule has a segment.
        named = set(re.findall(r"{{(\w+)}}", fill(board, query.legend, CHOSEN))) - {"version", "segment"}
        assert all(named <= dict(labels).keys() for labels in answer), query


@each_dashboard
@pytest.mark.system
def test_every_variable_has_options_and_its_default_is_one(scraped, board):
    for name, variable in variables(board).items():
        options = scraped.options(board, name)
        assert options, name
        assert (CHOSEN.get(name) or variable["current"]["value"]) in (*options, "$__all"), name


@pytest.mark.system
def test_a_model_with_regex_characters_and_no_version_can_be_chosen(scraped):
    assert MODEL in scraped.options(QUALITY, "model")
    for query in always_drawn(QUALITY):
        answer = scraped.ask(QUALITY, query, model=MODEL, window=window_for(query))
        assert {dict(labels).get("model", MODEL) for labels in answer} == {MODEL}, query


@pytest.mark.system
def test_the_flag_rate_is_the_share_of_predictions_that_are_positive(scraped):
    board, query = QUALITY, query_at("Flag rate A")
    chosen = {"model": MODEL, "instance": scraped.targets[0]}
    counts = scraped.ask(board, query._replace(text=gauge("window_predictions")), **chosen)
    by_class = {dict(labels)["predicted"]: count for labels, count in counts.items()}
    [(labels, share)] = scraped.ask(board, query, **chosen).items()
    assert share == pytest.approx(by_class[dict(labels)["class"]] / sum(by_class.values()))


@pytest.mark.parametrize(
    ("field", "label"), [("user.country", "segment_user_country"), ("device", "segment_device")]
)
@pytest.mark.parametrize("figure", ["Precision", "Recall", "F1"])
@pytest.mark.system
def test_a_breakdown_equals_the_reports(scraped, fraud, field, label, figure):
    assert label in scraped.options(QUALITY, "field", task="fraud")
    answer = scraped.ask(QUALITY, query_at(f"{figure} by segment A"), task="fraud", window="1h", field=label)
    reported = {
        row["segment"][field]: row[figure.lower()]
        for row in fraud.report()["breakdowns"]
        if row["window"] == "1h" and field in row["segment"] and row[figure.lower()] is not None
    }
    assert len(reported) > 1
    assert {dict(labels)[label]: value for labels, value in answer.items()} == pytest.approx(reported)


@pytest.mark.system
def test_the_estimate_leads_where_the_report_gives_a_reason(scraped):
    columns = [scraped.ask(QUALITY, query_at(f"Where the estimate leads {ref}")) for ref in "ABCDE"]
    assert all(column.keys() == columns[0].keys() for column in columns)  # so they share their rows
    rivals = {dict(labels)["metric"]: labels for labels in columns[0] if ("model", "rival") in labels}
    assert rivals.keys() == {"precision", "f1"}  # recall does not depend on false flags
    row = row_of(scraped.report, "estimates", model="rival", window="5m")
    counted = row_of(scraped.report, model="rival", window="5m", segment={})
    assert row["reason"]
    for metric, labels in rivals.items():
        shown = [column[labels] for column in columns]
        assert shown == [row[metric], *row["bounds"][metric], counted[metric], row["maturity"]]
        assert dict(labels)["why"].endswith("go by the estimate.")


@pytest.mark.system
def test_breakdowns_are_empty_and_no_error_with_no_field_to_choose(scraped):
    broken_down = [query for query in queries(QUALITY) if "$field" in query.text]
    assert [scraped.ask(QUALITY, query, task="plain", field="") for query in broken_down] == [{}] * 4


@pytest.mark.system
def test_an_incident_is_marked_with_its_segment_link_and_beginning(scraped, fraud):
    [alert] = fraud.report()["alerts"]
    [marked] = map(dict, scraped.ask(QUALITY, query_at("Incidents"), task="fraud"))
    assert marked["leading_segment"] == "user.country=<b>DE"
    assert (
        marked["link"] == f'<a href="https://ml.example/fraud/#incident={alert["id"]}">Open the incident</a>'
    )
    beginnings = scraped.ask(QUALITY, query_at("Estimated beginnings"), task="fraud")
    assert list(beginnings.values()) == [START + 10 * MINUTE]


@pytest.mark.system
def test_two_monitors_mark_an_incident_once_and_by_its_id_if_there_is_no_link(scraped):
    marked = list(map(dict, scraped.ask(QUALITY, query_at("Incidents"))))
    assert len(marked) == len({(each["rule"], each["model"]) for each in marked})
    assert all(each["link"] == f"Incident {each['incident']}" for each in marked)


@pytest.mark.system
def test_the_fleet_has_a_row_for_each_task_which_links_to_its_dashboard(scraped, fraud):
    listed = [query for query in queries(FLEET) if query.place.startswith("Tasks, worst first")]
    columns = [scraped.ask(FLEET, query) for query in listed]
    assert all({dict(labels)["task"] for labels in column} == {TASK, "fraud"} for column in columns)
    state, precision, recall, alerts = (column[frozenset({("task", "fraud")})] for column in columns)
    [table] = (panel for panel in FLEET["panels"] if panel["type"] == "table")
    settings = {
        each["id"]: each["value"] for one in table["fieldConfig"]["overrides"] for each in one["properties"]
    }
    assert settings["mappings"][0]["options"][f"{state:.0f}"]["text"] == "Critical alert"
    row = fraud.row("1h", segment={})
    assert (precision, recall, alerts) == (row["precision"], row["recall"], 1)
    assert settings["links"][0]["url"].startswith(f"/d/{QUALITY['uid']}?var-task=")


@each_dashboard
def test_no_users_text_is_in_an_annotations_html(board):
    for note in board["annotations"]["list"]:
        shown = set(re.findall(r"{{(\w+)}}", note["titleFormat"] + note["textFormat"]))
        assert shown <= {"alertname", "severity", "metric", "incident", "link"}


@pytest.mark.parametrize("title", ["Precision", "Recall", "F1", "Flag rate"])
@pytest.mark.system
def test_a_band_lies_between_the_ends_of_the_usual_range(scraped, title):
    [panel] = (panel for panel in QUALITY["panels"] if panel["title"] == title)
    fills = [
        (override["matcher"]["options"], each["value"])
        for override in panel["fieldConfig"]["overrides"]
        for each in override["properties"]
        if each["id"] == "custom.fillBelowTo"
    ]
    assert fills == [("high", query_at(f"{title} low").legend)]
    for ref, side in (("low", "lower"), ("high", "upper")):
        edge = query_at(f"{title} {ref}")
        usual = gauge(f"alert_expected_{side}_ratio", metric=title.lower().replace(" ", "_"))
        if title in ("Precision", "F1") and side == "lower":  # it fires, so the band ends at its limit
            usual = gauge("alert_floor_ratio", metric=title.lower())
        [drawn] = scraped.ask(QUALITY, edge, model=MODEL).values()
        assert [drawn] == list(scraped.ask(QUALITY, edge._replace(text=usual), model=MODEL).values())


@each_dashboard
@pytest.mark.system
def test_a_second_monitor_doubles_nothing(scraped, board):
    def ask(query, instance):
        """The fleet's queries would otherwise take in the other task too."""
        return scraped.ask(board, query, instance=instance, job="classifier-monitor")

    for query in queries(board):
        if "{{instance}}" in query.legend or query.place == "Monitors A":
            continue
        if re.search("classifier_(average|confusion)_", query.text):
            continue  # the binary task has none
        first, second = (ask(query, target) for target in scraped.targets)
        for labels, value in ask(query, "$__all").items():
            assert "instance" not in dict(labels), query
            if "rate(" in query.text:  # each monitor is scraped at its own moments
                assert value == pytest.approx(max(first[labels], second[labels]), rel=0.1), query
            else:
                assert value == pytest.approx(first[labels]) == second[labels], query


@each_dashboard
def test_nothing_is_summed_across_monitors(board):
    """Covers the counters that stay at 0 here, where doubling cannot be seen."""
    for query in queries(board):
        assert len(re.findall(r"\bsum\b", query.text)) == len(
            re.findall(r"\bsum by \([^)]*\) \(max (?:by \(|without \(job, instance,)", query.text)
        ), query


@each_dashboard
def test_every_panel_is_described_and_follows_the_variables(board):
    for panel in (panel for panel in board["panels"] if panel["type"] != "row"):
        assert panel["title"] and panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == "${datasource}"
        for target in panel["targets"]:
            assert 'job=~"$job", instance=~"$instance"' in target["expr"], panel["title"]


@each_dashboard
def test_a_tables_labels_stay_text_and_each_figure_has_its_own_unit(board):
    for panel in (panel for panel in board["panels"] if panel["type"] == "table"):
        assert panel["fieldConfig"]["defaults"]["unit"] == "string", panel["title"]
        for heading in panel["transformations"][1]["options"]["renameByName"].values():
            assert overrides(panel, heading)["unit"] != "string", heading


@each_dashboard
@pytest.mark.system
def test_every_column_is_in_view_at_1600_pixels(scraped, board):
    beside_the_menu = 1250
    for panel in (panel for panel in board["panels"] if panel["type"] == "table"):
        tidy = panel["transformations"][1]["options"]
        own = (query for query in queries(board) if query.place[:-2] == panel["title"])
        labels = {name for query in own for row in scraped.ask(board, query) for name, _ in row}
        columns = (labels - tidy["excludeByName"].keys()) | {*tidy["renameByName"].values()}
        least = panel["fieldConfig"]["defaults"].get("custom", {}).get("minWidth", 150)
        needed = sum(overrides(panel, column).get("custom.width", least) for column in columns)
        assert needed <= beside_the_menu * panel["gridPos"]["w"] / 24, panel["title"]


@each_dashboard
def test_a_legend_names_at_most_four_kinds_of_line(board):
    for panel in (panel for panel in board["panels"] if panel["type"] == "timeseries"):
        hidden = [overrides(panel, target["refId"]).get("custom.hideFrom", {}) for target in panel["targets"]]
        assert sum(not each.get("legend") for each in hidden) <= 4, panel["title"]


@each_dashboard
def test_panels_use_plain_words(board):
    texts = [panel["title"] + " " + panel.get("description", "") for panel in board["panels"]]
    for text in (*texts, *(query.legend for query in queries(board))):
        assert not re.search(r"(?i)baseline|floor|ceiling|outcomes", text), text


@pytest.mark.parametrize("figure", ["Precision", "Recall", "F1"])
@pytest.mark.system
def test_the_first_line_of_panels_gives_the_reports_figures(scraped, figure):
    title = f"{figure} over $window"
    assert title in [panel["title"] for panel in QUALITY["panels"][1:4] if panel["type"] == "stat"]
    shown = {
        dict(labels)["model"]: value for labels, value in scraped.ask(QUALITY, query_at(f"{title} A")).items()
    }
    rows = {model: row_of(scraped.report, model=model, window="5m", segment={}) for model in (MODEL, "rival")}
    assert shown == {model: row[figure.lower()] for model, row in rows.items()}


@pytest.mark.system
def test_only_a_figure_whose_alert_fires_is_red(scraped):
    [counted] = scraped.ask(QUALITY, query_at("Precision A"), model=MODEL).items()
    assert scraped.ask(QUALITY, line_of("Precision", "alert firing")) == dict([counted])
    assert scraped.ask(QUALITY, line_of("Recall", "alert firing")) == {}
    for panel in (panel for panel in QUALITY["panels"] if panel["type"] == "timeseries"):
        for target in panel["targets"]:
            red = overrides(panel, target["refId"]).get("color", {}).get("fixedColor") == "red"
            assert red == target["legendFormat"].endswith("alert firing")


@pytest.mark.parametrize(
    ("legend", "limit", "edge", "values"),
    [
        ("}} alert limit", "floor", "lower", "0.125 0.375 stale 0.125"),
        ("upper alert limit", "ceiling", "upper", "0.375 0.125 stale 0.375"),
    ],
)
@pytest.mark.system
def test_the_alert_limit_is_the_gauge_whatever_is_usual(tmp_path, legend, limit, edge, values):
    """By minute: a wide usual range, a narrow one, none, and a wide one while the rule fires."""
    rule = {"rule": "flags", "metric": "flag_rate", "model": "m"}
    inputs = [
        series(f"alert_{limit}_ratio", "0.25x3", **rule),
        series(f"alert_expected_{edge}_ratio", values, **rule),
        series("alert_firing", "0 0 0 1", severity="warning", **rule),
    ]
    text = fill(QUALITY, line_of("Flag rate", legend).text, {"task": "mail"})
    check_query(tmp_path, f"sum({text})", inputs, dict.fromkeys(range(4), 0.25))


def test_the_data_source_expects_the_podmonitors_scrape_interval():
    [endpoint] = yaml.safe_load((CONFIG / "kubernetes/podmonitor.yaml").read_text())["spec"][
        "podMetricsEndpoints"
    ]
    assert endpoint["interval"] == f"{SCRAPE_SECONDS}s"


@pytest.mark.system
def test_a_young_monitors_first_scrape_draws_no_spike(tmp_path):
    """It has read one event a second for ten minutes."""
    inputs = [
        series("process_start_time_seconds", life(0, 10, 20), task=""),
        series("build_info", life(1, 10, 20)),
        series("events_total", life("600+60", 10, 20), stream="labels"),
    ]
    [(board, query)] = [(b, q) for b in DASHBOARDS for q in queries(b) if q.place == "Events read A"]
    text = fill(
        board,
        query.text.replace("$__rate_interval_ms", "240000").replace("$__rate_interval", "4m"),
        {"task": "mail"},
    )
    check_query(tmp_path, f"max(max_over_time(({text})[20m:1m]))", inputs, {20: 1})
