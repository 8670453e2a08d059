"""No shipped rule or panel misses a counter's first events."""

import re

import pytest

from config.grafana.source.promql import per_second
from monitor.outputs.prometheus.catalogue import PREFIX
from monitor.outputs.prometheus.rules.syntax import growth
from tests.deploy.grafana import DASHBOARDS, fill, queries
from tests.rules.promtool import check_query, life, series
from tests.rules.test_rules import ALERTS

SHIPPED = {
    **{name: "\n".join([rule["expr"], *rule["annotations"].values()]) for name, rule in ALERTS.items()},
    **{f"{board['uid']}: {query.place}": query.text for board in DASHBOARDS for query in queries(board)},
}
SECONDS = {"15m": 900, "1h": 3600}


def squeezed(text):
    return "".join(text.split())


def test_every_shipped_query_reads_counters_through_growth_or_per_second():
    uses = 0
    for place, text in SHIPPED.items():
        rest = squeezed(text)
        for counter, window in set(re.findall(r"increase\((\w+(?:{.*?})?)\[([^\]]+)\]\)", rest)):
            rest, uses = rest.replace(squeezed(growth(counter, window, SECONDS[window])), " "), uses + 1
        for counter in set(re.findall(r"rate\((\w+{.*?})\[", rest)):
            rest, uses = rest.replace(squeezed(per_second(counter)), " "), uses + 1
        assert not re.search(r"(increase|rate|resets|changes|deriv)\(|delta\(\w+_total", rest), place
    assert uses > 10


def process(started, first=0):
    return [
        series("process_start_time_seconds", started, task=""),
        series("build_info", life(1, first, 60)),
    ]


@pytest.mark.system
@pytest.mark.parametrize(
    ("monitor", "values", "expected"),
    [
        pytest.param(process("-9000x60"), "5x19 6x40", {19: 0, 25: 1, 40: 0}, id="an old series"),
        pytest.param(process("-9000x60"), life(1, 20, 60), {20: 1, 29: 1, 31: 0}, id="a new series"),
        pytest.param(process("0x60"), "1x60", {0: 1, 9: 1, 11: 0}, id="a first start"),
        pytest.param(process(life(0, 12, 60), 12), life(1, 12, 60), {12: 1, 23: 0}, id="a slow start"),
        pytest.param(process("-9000x19 1190x40"), "1x60", {19: 0, 20: 1, 31: 0}, id="a restart"),
        pytest.param(process("-9000x60"), "7x60", {1: 0, 15: 0}, id="an old process, newly scraped"),
    ],
)
def test_growth(monitor, values, expected, tmp_path):
    query = f"round(sum({growth(f'{PREFIX}outcomes_total', '10m', 600)}))"
    check_query(tmp_path, query, [*monitor, series("outcomes_total", values)], expected)


@pytest.mark.system
def test_the_dashboard_shows_a_new_models_first_outcomes(tmp_path):
    [(board, query)] = [(b, q) for b in DASHBOARDS for q in queries(b) if f"{PREFIX}outcomes_total" in q.text]
    outcomes = series("outcomes_total", life(120, 20, 60), model="new", outcome="tp")
    text = f"sum({fill(board, query.text, {'task': 'mail'})})"
    check_query(tmp_path, text, [*process("-9000x60"), outcomes], {20: 2})
