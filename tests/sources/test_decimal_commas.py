import pytest

import monitor


def recall(tmp_path, scores, weights):
    """Of a positive that was found and one that was missed."""
    rows = (f"{score};{weight};{label}" for score, weight, label in zip(scores, weights, "110", strict=True))
    path = tmp_path / "scored.csv"
    path.write_text("\n".join(["score;cost;label", *rows]))
    return monitor.evaluate(path, weight="cost").to_dict()["series"][0]["recall"]


@pytest.mark.parametrize(
    ("scores", "weights"),
    [
        (["0,7", "0,2", "0,1"], ["1.500", "500", "3"]),
        (["1", "0", "0"], ["1.500", "500", "0,5"]),
        (["1", "0", "0"], ["3.000.000,75", "1.000.000,25", "1"]),
        (["0,7", "0,2", "0,1"], ["3,750", "1,250", "1"]),
        (["0.7", "0.2", "0.1"], ["1.500", "0.500", "3"]),
        (["1", "0", "0"], ["3.750", "1.250", "1.000"]),
    ],
)
def test_weights_follow_the_files_decimal_mark(tmp_path, scores, weights):
    assert recall(tmp_path, scores, weights) == pytest.approx(0.75)


@pytest.mark.parametrize("weights", [["1.500", "500", "3"], ["1.500", "0,5", "0.5"]])
def test_an_ambiguous_weight_stops_the_replay(tmp_path, weights):
    with pytest.raises(monitor.InputError, match=r"line 2: `cost`: '1\.500' could have a decimal point"):
        recall(tmp_path, "100", weights)


def test_a_rounded_id_stops_the_replay():
    with pytest.raises(monitor.InputError, match=r"4,20017E\+13 has lost digits"):
        monitor.evaluate({"id": ["4,20017E+13"], "score": [0.9]}, {"id": ["4,20017E+13"], "label": [1]})


def test_an_id_of_nan_gives_way_to_the_next_alternative(tmp_path):
    path = tmp_path / "predictions.csv"
    path.write_text("a,b,score\nnan,x,0.9\nNaN,y,0.8\nz,w,0.7\n")
    report = monitor.evaluate(path, {"id": list("xyz"), "label": [1] * 3}, id="a | b", label_id="id")
    assert report.to_dict()["series"][0]["tp"] == 3
