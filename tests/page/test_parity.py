"""The page shows the report's numbers, and what its script computes equals what Python does."""

import json
from importlib.resources import files
from itertools import product

import numpy as np
import pytest

from monitor.engine.metrics.confusion import ConfusionMatrix, Counts
from monitor.scores import EDGES
from monitor.units import MINUTE, format_time
from tests.driver import START
from tests.page.conftest import written
from tests.page.reading import pick, rows

pytestmark = pytest.mark.system

METRICS = ("precision", "recall", "f1")
# The weights of the true positives, false positives, false negatives and true negatives.
CASES = {
    "no_miss_among_heavy_negatives": ([5] * 60, [5] * 5, [], [100] * 40),
    "flags_sampled_more": ([5] * 60, [5] * 9, [50] * 3, [50] * 40),
    "uneven": ([0.1, 7, 2.5] * 9, [3, 0.25] * 4, [11, 0.5, 1], [1, 20] * 10),
    "ones": ([1] * 30, [1] * 4, [1] * 7, [1] * 20),
    "ones_and_zeros": ([1, 0] * 9, [1, 0], [], [1, 0] * 5),
    "perfect": ([2] * 25, [], [], [3] * 25),
    "flags_nothing": ([], [], [4] * 6, [2] * 30),
    "flags_everything": ([0.1, 0.7] * 10, [0.3] * 7, [], []),
    "no_negatives_uneven": ([0.137, 2.71, 0.93] * 20, [1.9, 0.31] * 5, [], []),
    "always_wrong": ([], [2] * 5, [3] * 5, []),
    "only_true_positives": ([2, 3] * 4, [], [], []),
    "only_false_positives": ([], [2] * 3, [], []),
    "only_true_negatives": ([], [], [], [2] * 9),
    "one_outcome": ([], [], [7], []),
    "weightless": ([0] * 5, [0], [0], [0] * 5),
    "weightless_misses": ([2] * 20, [2], [0] * 3, [9] * 20),
    "one_giant": ([1e6] + [1] * 30, [1] * 5, [1] * 5, [1] * 10),
    "tiny": ([1e-6, 3e-6] * 10, [2e-6] * 3, [5e-6] * 2, [1e-6] * 10),
}
GOALS = {"beta": 2, "costs": {"fp": 1, "fn": 4}, "min_precision": 0.9, "thresholds": [0.3, 0.8]}


def binary(flagged, true, score):
    return {"score": score, "label": int(true)}


def multiclass(flagged, true, score):
    """Its mistakes are of a listed class and of an unlisted one. `owl` never occurs."""
    return {
        "prediction": "cat" if flagged else "dog",
        "label": "cat" if true else "fox" if flagged else "dog",
    }


def multilabel(flagged, true, score):
    return {"score": {"spam": score, "scam": round(1 - score, 2)}, "label": ["spam"] if true else ["scam"]}


TASKS = {
    binary: {},
    multiclass: {"classes": ["cat", "dog", "owl"]},
    multilabel: {"classes": ["spam", "scam"], "multilabel": True},
}


def records(shape):
    """A model for each case, all in the first minute. One more in the third gives the charts their points."""
    found, random = [], np.random.default_rng(1)
    for model, weights in CASES.items():
        for (flagged, true), own in zip(((1, 1), (1, 0), (0, 1), (0, 0)), weights, strict=True):
            for weight in own:
                score = round(0.51 * flagged + 0.48 * random.random(), 2)
                fields = {"model": model, "timestamp": START, "amount": weight, "place": "here"}
                found.append(fields | shape(flagged, true, score))
    return [*found, found[0] | {"model": "later", "timestamp": START + 2 * MINUTE}]


def expect_written(texts, values):
    """Each text is its value, to as many decimals as it has."""
    for marked, value in zip(texts, values, strict=True):
        text = marked.removesuffix("*")
        if value is None:
            assert text == "\u2013"
        else:
            assert float(text) == pytest.approx(value, abs=0.50001 * 10 ** -len(text.partition(".")[2]))


SHOWN = """metrics => metrics.map(id => [
  ...[".figure", ".bounds"].map(part => document.querySelector(`#${id} ${part}`).textContent)
])"""


def expect_row(tab, row, tradeoff):
    for metric, (value, bounds) in zip(METRICS, tab.evaluate(SHOWN, METRICS), strict=True):
        expect_written([value], [row[metric]])
        expect_written(bounds.split("\u2013") if bounds else [], row["bounds"].get(metric, []))
    if row["tp"] + row["fp"] + row["fn"]:
        expect_written(rows(tab, "segments")[0][4:7], [row[metric] for metric in METRICS])
    if tradeoff and tradeoff["advice"]:
        for shown, choice in zip(rows(tab, "advice"), tradeoff["advice"] + tradeoff["what_if"], strict=True):
            expect_written(shown[1:5], [choice[key] for key in ("threshold", *METRICS)])


@pytest.mark.parametrize("weighted", [False, True], ids=["counted", "weighted"])
@pytest.mark.parametrize("shape", TASKS)
def test_a_window_and_a_picked_period_show_the_report(tab, tmp_path, capsys, shape, weighted):
    config = TASKS[shape] | {"windows": ["1h"], "segments": ["place"], "alerts": [], "tradeoff": GOALS}
    config |= {"predictions": {"fields": {"weight": "amount"}}} if weighted else {}
    page = written(tmp_path, records(shape), config, "--json")
    report = json.loads(capsys.readouterr().out)
    whole = [r for r in report["series"] if r["window"] == "all" and r["model"] in CASES and not r["segment"]]
    tradeoffs = {(t["model"], t["class"]): t for t in report["tradeoffs"] if t["window"] == "all"}
    assert {row["model"] for row in whole} == set(CASES)

    tab.goto(page.as_uri())
    for span in ("window=all", f"to={format_time(START + MINUTE)}"):
        for row in whole:
            tab.evaluate(FOLLOW, f"model={row['model']}&class={row['class']}&{span}")
            expect_row(tab, row, tradeoffs.get((row["model"], row["class"])))
        assert tab.text_content("#scope").endswith("00:00 to 00:01") == span.startswith("to=")


FOLLOW = """fragment => new Promise(drawn => {
  addEventListener("hashchange", () => drawn(), {once: true});
  location.hash = fragment;
})"""


def test_with_no_miss_among_heavy_negatives_recall_is_uncertain_everywhere(tab, replayed):
    model = "no_miss_among_heavy_negatives"
    first, later = [r for r in records(binary) if r["model"] == model], records(binary)[-1]
    replayed([*first, later], predictions={"fields": {"weight": "amount"}})
    tab.select_option("#model", label=model)
    assert tab.text_content("#recall .bounds") == "0.439\u20131.000"
    tab.hover("#recall-chart .u-over", position={"x": 1, "y": 20})
    tab.wait_for_selector("#recall-point >> text=1.000 of 60 (0.439\u20131.000)")
    pick(tab, format_time(START), format_time(START + MINUTE))
    assert (tab.text_content("#scope"), tab.text_content("#recall .bounds")) == (
        "105 outcomes of weight 4,325 from 2026-01-01 00:00 to 00:01",
        "0.439\u20131.000",
    )


@pytest.fixture
def script(tab):
    tab.add_script_tag(content=files("monitor.outputs.page").joinpath("scripts/statistics.js").read_text())
    return tab


def matrix_of(weights):
    return ConfusionMatrix(*(Counts(*(sum(w**power for w in own) for own in weights)) for power in range(3)))


def test_the_script_gives_the_metrics_and_bounds_of_any_matrix(script):
    random = np.random.default_rng(2)
    drawn = [
        [(random.lognormal(0, spread, size) * random.choice([1, 30])).tolist() for size in sizes]
        for sizes in product((0, 1, 40), repeat=4)
        for spread in (0, 1.5)
    ]
    weighted = [matrix_of(weights) for weights in (*CASES.values(), *drawn)]
    given = [{layer: cells._asdict() for layer, cells in each._asdict().items()} for each in weighted]
    given += [{"counts": each.counts._asdict()} for each in weighted]
    matrices = weighted + [ConfusionMatrix.unweighted(each.counts) for each in weighted]
    computed = script.evaluate("given => given.map(rowOf)", given)
    for matrix, row in zip(matrices, computed, strict=True):
        assert row["accuracy"] == pytest.approx(matrix.value("accuracy"), abs=1e-12)
        for metric in METRICS:
            assert row[metric] == pytest.approx(matrix.value(metric), abs=1e-12)
            assert row["bounds"].get(metric, ()) == pytest.approx(matrix.bounds(metric) or (), abs=1e-12)


@pytest.mark.parametrize("weighted", [False, True], ids=["counted", "weighted"])
def test_the_script_gives_the_report_s_tradeoff_from_a_curve(script, tmp_path, weighted):
    config = {"alerts": [], "tradeoff": GOALS}
    config |= {"predictions": {"fields": {"weight": "amount"}}} if weighted else {}
    html = written(tmp_path, records(binary), config).read_text()
    page = json.loads(html.split('type="application/json">')[1].split("</script>")[0])
    views = [view for model in page["models"] for view in model["views"]["all"]["classes"] if view["curve"]]
    assert len(views) >= len(CASES)

    setting = {"edges": EDGES.tolist(), "goals": page["goals"], "threshold": 0.5}
    computed = script.evaluate(
        "([page, curves]) => curves.map(curve => tradeoffOf(page, curve))",
        [setting, [view["curve"] for view in views]],
    )

    def flat(tradeoff):
        keys = ("goal", "threshold", "tp", "fp", "fn", "tn", *METRICS, "cost")
        choices = [choice[key] for choice in tradeoff["advice"] + tradeoff["what_if"] for key in keys]
        return [tradeoff["average_precision"], tradeoff["roc_auc"], *choices]

    for view, tradeoff in zip(views, computed, strict=True):
        assert flat(tradeoff) == pytest.approx(flat(view["tradeoff"]), abs=1e-12)
