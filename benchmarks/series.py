"""What many series, many classes and a recurring id cost. Exits 1 on a missed target. Linux only."""

import json
import multiprocessing
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Event
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, build_opener

import numpy as np

from benchmarks.measure import cpu_seconds, disk_bytes, megabytes
from benchmarks.published import published
from monitor.addresses import Address
from monitor.config import Config
from monitor.decode import parse_time
from monitor.engine.checkpoint import StateFolder
from monitor.engine.engine import Engine
from monitor.events import Ints, Labels, Partition, Predictions, Published, Records, SeriesKey, Stream
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.outputs.web import WebServer
from monitor.service import Fleet, Service, SteadyClock, Task, collect_rarely
from monitor.sources import Fetch, Health
from monitor.units import DAY, HOUR, MINUTE, SECOND, wall_clock

SHAPES = {
    "1 series": [SeriesKey("m", "1")],
    "4 models by 250 segments": [SeriesKey(f"m{n % 4}", "1", (f"s{n // 4}",)) for n in range(1000)],
    "1,000 models": [SeriesKey(f"m{n}", "1") for n in range(1000)],
}
CACHE = Path(__file__).parents[1] / ".cache"  # the system's temporary folder may be memory
OUTCOMES_A_MINUTE = 10  # of each series
# Scores are netted about as finely as the monitor bins them: in hundredths, and more finely near 0 and 1.
_LOWER_EDGES = np.concatenate([[0], np.geomspace(1e-7, 0.007, 30), np.arange(1, 50) / 100])
SCORE_EDGES = np.concatenate([_LOWER_EDGES, [0.5], 1 - _LOWER_EDGES[::-1]])
SCORE_STEPS = len(SCORE_EDGES) - 1
BY_MINUTE, CHECKED_SPAN = 7 * DAY, 26 * HOUR
SCRAPE_SECONDS = 15
OUTCOME, LABELLED = 0, 2  # values of `Published.kind`
CELLS = ("tn", "fn", "fp", "tp")  # by 2 * predicted + actual

Pairs = list[tuple[dict[str, Any], Any]]  # a prediction's fields, and its label
processes = multiprocessing.get_context("spawn")
http = build_opener(ProxyHandler({}))


class Figure(NamedTuple):
    name: str
    value: float
    unit: str = ""
    under: float | None = None

    @property
    def missed(self) -> bool:
        return self.under is not None and not self.value < self.under


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, processes) as pool:
        return pool.submit(function, *arguments).result()


def config_of(keys: list[SeriesKey]) -> Config:
    segments = ["s"] if keys[0].segment else []
    return Config.model_validate({"segments": segments, "join": {"wait": "10m"}})


class PairSource:
    """Stands where Kafka would. Once a second it gives `pairs(second)`, and moves the watermark."""

    def __init__(self, pairs: Callable[[int], Pairs]) -> None:
        self._pairs, self._seconds, self._offset = pairs, count(), 0

    def poll(self, timeout: int) -> Fetch:
        time.sleep(timeout / SECOND)
        pairs, now = self._pairs(next(self._seconds)), wall_clock()
        offsets = range(self._offset, self._offset + len(pairs))
        self._offset = offsets.stop
        bodies = {
            Partition("predictions", 0): [fields for fields, _ in pairs],
            Partition("labels", 0): [{"label": label} for _, label in pairs],
        }
        records = []
        for partition, rows in bodies.items():
            values = [json.dumps({"id": f"{now}-{n}", **row}).encode() for n, row in enumerate(rows)]
            records += [Records(partition, offsets, [now] * len(rows), values)] if rows else []
        return Fetch(records, dict.fromkeys(bodies, now))

    def health(self) -> Health:
        return Health()

    def close(self) -> None: ...


def serve(config: Config, path: Path, pairs: Callable[[int], Pairs], ready: Connection, stop: Event) -> None:
    """As `monitor run` does. Sends its URL once it has read events and is caught up."""
    with closing(StateFolder(path)) as folder, closing(WebServer(Address("127.0.0.1", 0))) as server:

        def publish(status: Status) -> None:
            server.publish(status)
            if not ready.closed and status.pipeline.caught_up and any(status.reading.read.values()):
                ready.send(server.url)
                ready.close()

        clock = SteadyClock()
        task = Task(Engine(config, folder), config, clock)
        service = Service(Fleet.of([task], config, clock), lambda _: PairSource(pairs), publish, clock)
        collect_rarely()
        service.run(stop)


class Running(NamedTuple):
    """A service in another process, so that its clients' work is not counted."""

    pid: int
    url: str

    def get(self, path: str) -> tuple[bytes, float]:
        """The body, and the seconds that it took."""
        started = time.perf_counter()
        with http.open(self.url + path, timeout=600) as response:
            return response.read(), time.perf_counter() - started

    def scrape_for(self, seconds: int) -> list[Figure]:
        times = []
        for _ in range(max(1, seconds // SCRAPE_SECONDS)):
            body, took = self.get("/metrics")
            times.append(took)
            time.sleep(max(0, SCRAPE_SECONDS - took))
        return [Figure("Lines in a scrape", body.count(b"\n")), Figure("Scrape time", np.median(times), "s")]

    def peak_megabytes(self) -> float:
        """Resident memory, mapped files included."""
        return megabytes(self.pid, "VmHWM")

    def with_cpu_percent(self, action: Callable[[], Any]) -> tuple[Any, float]:
        """The action's result, and the share of a core that the service used meanwhile."""
        started, before = time.perf_counter(), cpu_seconds(self.pid)
        result = action()
        return result, 100 * (cpu_seconds(self.pid) - before) / (time.perf_counter() - started)


@contextmanager
def running(config: Config, path: Path, pairs: Callable[[int], Pairs]) -> Iterator[Running]:
    (told, ready), stop = processes.Pipe(duplex=False), processes.Event()
    process = processes.Process(target=serve, args=(config, path, pairs, ready, stop))
    process.start()
    ready.close()  # so that the process's death ends the wait
    try:
        yield Running(process.pid, told.recv())
    finally:
        stop.set()
        process.join()


def full_windows(shape: str, path: Path) -> list[Figure]:
    """Memory and scrape time with every window slot filled, through the join."""
    keys, random, now = SHAPES[shape], np.random.default_rng(0), wall_clock()
    size, batches_a_span = 20_000, 30
    edges = [
        np.linspace(-a, -b, batches_a_span, endpoint=False)
        for a, b in ((DAY, HOUR), (HOUR, 5 * MINUTE), (5 * MINUTE, 0))
    ]
    watermarks = (now + np.concatenate([*edges, [0]])).astype(np.int64).tolist()
    engine = Engine(config_of(keys), StateFolder(path))
    collect_rarely()  # as the service does
    for step, watermark in enumerate(watermarks[1:]):
        ids, places = [f"{step}-{n}" for n in range(size)], np.arange(size)
        times, scores = random.integers(watermarks[step], watermark, size), random.beta(0.4, 0.6, size)
        series, truth = random.integers(0, len(keys), size), (random.random(size) < scores) * 1
        made = Predictions(ids, times, places, (scores >= 0.5) * 1, scores, series, keys)
        engine.process([made, Labels(ids, times, places, truth)], watermark)
        engine.checkpoint(None)
    with closing(WebServer(Address("127.0.0.1", 0))) as server:
        service, seconds = Running(os.getpid(), server.url), []
        for _ in range(5):
            server.publish(Status(engine.snapshot(), Reading(), Pipeline()))
            body, took = service.get("/metrics")
            seconds.append(took)
            time.sleep(0.3 + 10 * took)  # or the server would answer with the same rendering
    return [
        Figure("Lines in a scrape", body.count(b"\n")),
        Figure("Scrape time", np.median(seconds), "s", under=1),
        Figure("Peak memory", service.peak_megabytes(), "MB"),
    ]


class Slot(NamedTuple):
    """The netted deltas of one minute or hour, and each series' `CELLS` in it."""

    kind: Ints
    count: Ints
    series: Ints
    score_step: Ints
    actual: Ints
    cells: Ints


def draw_slot(random: np.random.Generator, series_count: int, length: int) -> Slot:
    size = series_count * OUTCOMES_A_MINUTE * length // MINUTE
    series, scores = random.integers(0, series_count, size), random.beta(0.4, 0.6, size)
    steps = SCORE_EDGES[1:-1].searchsorted(scores)
    actual = (random.random(size) < scores) * 1
    counts = np.zeros((LABELLED + 1, series_count, SCORE_STEPS, 2), np.int64)
    np.add.at(counts[OUTCOME], (series, steps, actual), 1)
    cells = counts[OUTCOME].reshape(series_count, 2, -1, 2).sum(axis=2).reshape(-1, 4)
    if length == MINUTE:
        counts[LABELLED, :, :, 0] = counts[OUTCOME].sum(axis=2)
    else:  # history keeps no scores of predictions, so one for each class stores the same
        counts[LABELLED, :, :: SCORE_STEPS - 1, 0] = cells.reshape(-1, 2, 2).sum(axis=2)
    kind, *rest = at = np.nonzero(counts)
    return Slot(kind, counts[at], *rest, cells)


def as_published(slots: dict[int, Slot], keys: list[SeriesKey]) -> Published:
    starts = np.array(list(slots))
    kind, counts, series, steps, actual, _ = map(np.concatenate, zip(*slots.values(), strict=True))
    times = np.repeat(starts, [len(slot.kind) for slot in slots.values()])
    scores, event_times = ((SCORE_EDGES[:-1] + SCORE_EDGES[1:]) / 2)[steps], dict.fromkeys(Stream, starts)
    predicted = (scores >= 0.5) * 1
    return published((kind, times, counts, predicted, actual, scores, series), keys, event_times)


def fill_history(shape: str, path: Path, days: float) -> dict[int, Ints]:
    """Gives each series' `CELLS` in each of the latest minutes.

    Drawing every slot would take longer than storing it, so a few are drawn and dealt out among the series.
    All but the last day arrive late, so that they need not pass through the rolling windows.
    """
    keys, random = SHAPES[shape], np.random.default_rng(0)
    drawn = {length: [draw_slot(random, len(keys), length) for _ in range(8)] for length in (MINUTE, HOUR)}

    def deal(length: int) -> Slot:
        slot, shift = drawn[length][random.integers(8)], random.integers(len(keys))
        return slot._replace(
            series=(slot.series + shift) % len(keys), cells=np.roll(slot.cells, shift, axis=0)
        )

    end, expected = wall_clock() // MINUTE * MINUTE, {}
    with closing(StateFolder(path)) as folder:
        engine = Engine(config_of(keys), folder)
        for hour in range(int(end - days * DAY) // HOUR * HOUR, end, HOUR):
            length, until = HOUR if hour + HOUR < end - BY_MINUTE else MINUTE, min(hour + HOUR, end)
            slots = {start: deal(length) for start in range(hour, until, length)}
            engine.process_published(
                [as_published(slots, keys)], max(until, end - CHECKED_SPAN), caught_up=False
            )
            if length == MINUTE or until % DAY == 0:
                engine.checkpoint(None)
            if until > end - CHECKED_SPAN:
                expected |= {start: slot.cells for start, slot in slots.items()}
    return expected


def steady_pairs(shape: str, second: int) -> Pairs:
    keys, random, pairs = SHAPES[shape], np.random.default_rng(second), []
    for number in random.integers(0, len(keys), len(keys) * OUTCOMES_A_MINUTE * SECOND // MINUTE):
        key, score = keys[number], random.beta(0.4, 0.6)
        fields = {"model": key.model, "version": key.version, "score": score}
        pairs.append((fields | dict(zip(["s"], key.segment, strict=False)), int(random.random() < score)))
    return pairs


def wrong_period_rows(report: Any, keys: list[SeriesKey], expected: dict[int, Ints]) -> int:
    """All are wrong if the period is not the day that was asked for, to the minute."""
    if not report.get("period"):
        return len(keys)
    start, end, watermark = map(
        parse_time, (report["period"]["from"], report["period"]["to"], report["as_of"])
    )
    first = max(watermark - 25 * HOUR, min(expected))
    if (
        start > first + SECOND
        or start < watermark - 25 * HOUR - MINUTE
        or abs(watermark - HOUR - end) > MINUTE + SECOND
    ):
        return len(keys)
    totals = sum(cells for minute, cells in expected.items() if start <= minute < end)
    found = {
        SeriesKey(row["model"], row["version"], tuple(row["segment"].values())): [row[cell] for cell in CELLS]
        for row in report["series"]
        if row["window"] == "period"
    }
    return sum(found.get(key) != cells for key, cells in zip(keys, totals.tolist(), strict=True))


def full_history(shape: str, args: Namespace, path: Path) -> list[Figure]:
    """A service opens a folder with `--days` of history, carries on, is scraped, and is asked for a day."""
    keys, started = SHAPES[shape], time.perf_counter()
    expected = in_own_process(fill_history, shape, path, args.days)
    figures = [Figure("Time to fill", time.perf_counter() - started, "s")]
    with running(config_of(keys), path, partial(steady_pairs, shape)) as service:
        figures += service.scrape_for(args.seconds)
        figures.append(Figure("Peak memory before any report", service.peak_megabytes(), "MB"))
        seconds, wrong = [], 0
        for _ in range(3):
            body, took = service.get("/api/v1/report?from=-25h&to=-1h")
            seconds.append(took)
            wrong = max(wrong, wrong_period_rows(json.loads(body), keys, expected))
            time.sleep(2 + 10 * took)  # or the server would answer with the same rendering
        figures += [
            Figure("Peak memory", service.peak_megabytes(), "MB", under=300),
            Figure("A day's period, slowest of 3", max(seconds), "s", under=1),
            Figure("Size of that report", len(body) / 1e6, "MB"),
            Figure("Series with wrong counts in it", wrong, under=1),
        ]
    return [*figures, Figure("Disk", disk_bytes(path) / 1e6, "MB", under=1000)]


def one_pair_a_segment(classes: int, segments: int, second: int) -> Pairs:
    pairs = [
        ({"prediction": f"c{n % classes}", "s": f"s{n}"}, f"c{n * 7 % classes}") for n in range(segments)
    ]
    return pairs if second == 0 else []


def many_classes(
    classes: int, segments: int, most_mb: float, percent: float | None, args: Namespace, path: Path
) -> list[Figure]:
    """A service gets one pair in each segment, then idles and is scraped."""
    names = [f"c{n}" for n in range(classes)]
    config = Config.model_validate({"classes": names, "segments": ["s"], "max_series": segments + 1})
    with running(config, path, partial(one_pair_a_segment, classes, segments)) as service:
        _, unscraped = service.with_cpu_percent(partial(time.sleep, min(args.seconds, 30)))
        figures, scraped = service.with_cpu_percent(partial(service.scrape_for, args.seconds))
        peak = service.peak_megabytes()
        rows = json.loads(service.get("/api/v1/report")[0])["series"]
    counted = {row["segment"]["s"] for row in rows if row["segment"] and row["tp"] + row["fn"] == 1}
    return [
        *figures,
        Figure("Peak memory", peak, "MB", under=most_mb),
        Figure("Idle CPU, with no scrapes", unscraped, "% of a core", under=percent),
        Figure("Idle CPU, scrapes included", scraped, "% of a core", under=percent),
        Figure("Segments without their pair", segments - len(counted), under=1),
    ]


def recurring_id(batches: int, path: Path) -> list[Figure]:
    """A fifth of each batch's pairs have the same id."""
    size, now, seconds = 1000, wall_clock(), []
    ones, zeros, keys = np.ones(size, np.int64), np.zeros(size, np.int64), SHAPES["1 series"]
    with closing(StateFolder(path)) as folder:
        engine = Engine(Config(), folder)
        for step in range(batches):
            ids = [f"{step}-{n}" if n % 5 else "unknown" for n in range(size)]
            places = step * size + np.arange(size)
            times = now + places
            made = Predictions(ids, times, places, ones, np.full(size, 0.9), zeros, keys)
            started = time.process_time()
            engine.process([made, Labels(ids, times, places, ones)], int(times[-1]))
            seconds.append(time.process_time() - started)
            if step % 5 == 0:
                engine.checkpoint(None)
    early, late = np.median(seconds[:20]), np.median(seconds[-20:])
    return [
        Figure("CPU time of a batch, first 20", 1000 * early, "ms"),
        Figure(f"CPU time of a batch, last 20 of {batches}", 1000 * late, "ms"),
        Figure("Last over first", late / early, under=2),
    ]


def cases(args: Namespace) -> dict[str, dict[str, Callable[[Path], list[Figure]]]]:
    return {
        "windows": {
            f"{shape}, full windows": partial(in_own_process, full_windows, shape) for shape in SHAPES
        },
        "history-segments": {
            f"4 models by 250 segments, {args.days:g} days": partial(
                full_history, "4 models by 250 segments", args
            )
        },
        "history-models": {f"1,000 models, {args.days:g} days": partial(full_history, "1,000 models", args)},
        "classes": {
            "1,000 classes by 249 segments": partial(many_classes, 1000, 249, 300, 3, args),
            "100 classes by 999 segments": partial(many_classes, 100, 999, 2**30 / 1e6, None, args),
        },
        "recurring-id": {"One id that keeps recurring": partial(in_own_process, recurring_id, args.batches)},
    }


def arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=90, help="of history")
    parser.add_argument("--seconds", type=int, default=120, help="for which each service is scraped")
    parser.add_argument("--batches", type=int, default=500, help="with the recurring id")
    groups = list(cases(parser.parse_args([])))
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    args = parser.parse_args()
    if args.days < 0.1 or args.batches < 40:
        parser.error("--days must be at least 0.1, and --batches at least 40")
    return args


def table_row(case: str, figure: Figure) -> str:
    value = (
        f"{figure.value:,.{0 if isinstance(figure.value, int) or figure.value >= 100 else 2}f} {figure.unit}"
    )
    target = (
        "" if figure.under is None else f"under {figure.under:,.0f}: {'MISSED' if figure.missed else 'met'}"
    )
    return f"| {case} | {figure.name} | {value.strip()} | {target} |"


def main(args: Namespace) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does
    CACHE.mkdir(exist_ok=True)
    print("| Case | Figure | Measured | Target |\n|---|---|--:|---|", flush=True)
    missed = []
    for group in args.only:
        for case, measure in cases(args)[group].items():
            with TemporaryDirectory(prefix="bench-", dir=CACHE) as scratch:
                figures = measure(Path(scratch))
            print(*(table_row(case, figure) for figure in figures), sep="\n", flush=True)
            missed += [f"Missed: {case}: {figure.name}" for figure in figures if figure.missed]
    if missed:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main(arguments())
