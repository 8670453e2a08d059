"""`monitor replay --outcomes`: its rows beside pandas' merge, and its memory as the rows grow.

Run with `make bench-outcomes`. It needs Linux and about 4 GB of disk.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from benchmarks.rounds import verdict
from benchmarks.scale.replay import Cost, cost_of, write_week

SMALL, LARGE = 2_000_000, 10_000_000
MOST_GROWTH = 1.5
FORMATS = ("parquet", "csv")
CELLS = ("tn", "fn", "fp", "tp")


def replay(out: Path, *arguments: str | Path) -> Cost:
    command = (sys.executable, "-m", "monitor", "replay", *arguments, "--json", "--outcomes", out)
    return cost_of(command, out.with_suffix(".json"))


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


def compare_with_pandas(data: Path, scratch: Path) -> None:
    sms_files, census_file = (data / "sms-predictions.csv", data / "sms-labels.csv"), data / "census-2015.csv"
    sms = (
        read(sms_files[0]).merge(read(sms_files[1]), on="id", how="left").rename(columns={"label": "actual"})
    )
    sms["predicted"] = np.where(sms["score"] >= 0.5, "spam", "ham")
    names = {"prediction": "predicted", "predicted_probability": "score", "employed": "actual"}
    census = read(census_file).rename(columns=names)
    census_flags = ("--score", "predicted_probability", "--label", "employed", "--segment", "year")
    print("| Files | Format | Rows | Equal to pandas' |", "|---|---|--:|---|", sep="\n")
    for name, expected, positive, arguments in (
        ("SMS", sms, "spam", (*sms_files, "--positive", "spam", "--negative", "ham")),
        ("Census", census, 1, (census_file, *census_flags)),
    ):
        cell = 2 * (expected["predicted"] == positive) + (expected["actual"] == positive)
        expected["outcome"] = np.array(CELLS)[cell]
        for kind in FORMATS:
            replay(out := scratch / f"{name}.{kind}", *arguments)
            found = read(out)[expected.columns].astype(expected.dtypes)
            in_order = (rows.sort_values(list(rows), ignore_index=True) for rows in (found, expected))
            pd.testing.assert_frame_equal(*in_order, check_exact=True)
            print(f"| {name} | {kind} | {len(found):,} | yes |", flush=True)
    print()


def measure_memory(scratch: Path) -> None:
    print("| Format | Rows | Seconds | Peak resident memory |", "|---|--:|--:|--:|", sep="\n")
    peaks = {}
    for rows in (SMALL, LARGE):
        expected = write_week(week := scratch / "week.parquet", rows)
        for kind in FORMATS:
            cost = replay(out := scratch / f"rows.{kind}", week)
            counts: Counter[str] = Counter()
            for batch in ds.dataset(out, format=kind).to_batches(columns=["outcome"]):
                counts.update({one["values"]: one["counts"] for one in batch[0].value_counts().to_pylist()})
            if counts != dict(zip(CELLS, expected, strict=True)):
                raise RuntimeError(f"{out.name} holds {counts}, and the input {expected}")
            out.unlink()
            peaks[kind, rows] = cost.megabytes
            print(f"| {kind} | {rows:,} | {cost.seconds:.1f} | {cost.megabytes:.0f} MB |", flush=True)
    print()
    for kind in FORMATS:
        growth = peaks[kind, LARGE] / peaks[kind, SMALL]
        target = f"at most {MOST_GROWTH}: {verdict([growth], most=MOST_GROWTH)}"
        print(f"{kind}: memory grows {growth:.2f} times; {target}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="has sms-predictions.csv, sms-labels.csv and census-2015.csv"
    )
    args = parser.parse_args()
    with TemporaryDirectory(prefix="monitor-bench-") as scratch:
        if args.data:
            compare_with_pandas(args.data, Path(scratch))
        measure_memory(Path(scratch))


if __name__ == "__main__":
    main()
