"""Compares calibration with scikit-learn's on real scores: a replay's, and the service's from score bins.

`--data` is a folder with the files named below, which the repository does not hold.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss

import monitor

_ROUNDING = 1e-12
_TIME = "2026-01-01T00:00:00Z"


def real_scores(folder: Path) -> Iterator[tuple[str, Any, Any]]:
    """Each model's name, truths and scores."""
    census, nba = (pd.read_csv(folder / name) for name in ("census-2015.csv", "nba-forecasts.csv"))
    yield "census", census.employed, census.predicted_probability
    yield "nba", nba.prob1_outcome, nba.prob1
    sms = pd.read_csv(folder / "sms-predictions.csv").merge(pd.read_csv(folder / "sms-labels.csv"), on="id")
    for model, own in sms.groupby("model"):
        yield f"sms {model}", (own.label == "spam").astype(int), own.score


def largest_gap(row: dict[str, Any], truth: Any, score: Any) -> float:
    """From scikit-learn's: of any bin's score or positive rate, the calibration error or the Brier score."""
    rates, means = calibration_curve(truth, score, n_bins=10)
    sizes = np.unique(np.linspace(0, 1, 11)[1:-1].searchsorted(score), return_counts=True)[1]
    wanted = [*rates, *means, np.average(abs(rates - means), weights=sizes), brier_score_loss(truth, score)]
    found = [each[key] for key in ("positive_rate", "score") for each in row["bins"]]
    return float(
        np.abs(np.subtract([*found, row["expected_calibration_error"], row["brier_score"]], wanted)).max()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    print("| Scores | Outcomes | Calibration error | Brier score | Largest gap, replay | From score bins |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, truth, score in real_scores(parser.parse_args().data):
        frame = pd.DataFrame({"id": range(len(truth)), "timestamp": _TIME, "label": truth, "score": score})
        # A replay's rolling windows are counted in the service's bins.
        report = monitor.evaluate(frame, config={"windows": ["1h"], "alerts": []}).to_dict()
        rows = {row["window"]: row for row in report["calibration"]}
        exact, binned = (largest_gap(rows[window], truth, score) for window in ("all", "1h"))
        figures = f"{rows['all']['expected_calibration_error']:.4f} | {rows['all']['brier_score']:.4f}"
        print(f"| {name} | {len(truth):,} | {figures} | {exact:.0e} | {binned:.4f} |")
        if exact > _ROUNDING:
            raise SystemExit(f"{name}: the replay differs from scikit-learn")


if __name__ == "__main__":
    main()
