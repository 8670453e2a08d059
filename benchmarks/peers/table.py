"""The results and their ratios, as Markdown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import median

from benchmarks.peers.backlog import Backlog
from benchmarks.peers.contestants import HEAPS, Result
from benchmarks.rounds import spread, verdict

# They run in this order, which puts those that are compared close together in time.
NAMES = {
    "release-kafka-python": "the release on kafka-python",
    "kafka-python": "monitor on kafka-python",
    "fetch-kafka-python": "bare fetch on kafka-python",
    "bare": "bare loop",
    "fetch-confluent": "bare fetch on confluent",
    "release-confluent": "the release on confluent",
    "confluent": "monitor on confluent",
    "streams-memory": "Kafka Streams in memory",
    "streams": "Kafka Streams on RocksDB",
    "quix": "Quix Streams",
}
# The least ratio, or None where there is no target.
RATE_TARGETS = (
    ("confluent", "release-confluent", 1),
    ("confluent", "bare", 3),
    ("confluent", "quix", 10),
    ("confluent", "streams", 1.5),
    ("confluent", "streams-memory", None),
    ("confluent", "fetch-confluent", None),
    ("kafka-python", "release-kafka-python", 1),
    ("kafka-python", "bare", 1),
    ("kafka-python", "fetch-kafka-python", None),
)
WARM_PAIRS = (("confluent", "streams"), ("confluent", "streams-memory"))
# The greatest ratios, of anonymous and of resident memory.
MEMORY_TARGETS = (
    ("confluent", "release-confluent", 1, 1),
    ("confluent", "streams", 0.25, None),
    ("confluent", "streams-memory", None, None),
    ("kafka-python", "release-kafka-python", 1, 1),
)
METHOD = f"""\
CPU is user plus system time of a process and its children, from start-up to exit, without the broker.
The rate in the second half of the backlog leaves out start-up, and most of what a JVM spends on compiling.
Memory is the sampled peak of a process and its children together, and a page that they share counts once.
Anonymous memory, with any shared memory, must fit under a container's limit, unless there is swap.
Resident memory adds the pages of mapped files, such as code and the monitor's state. A container is charged
for those too. Near its limit the kernel takes them back, and reading them again costs time that is not
measured here. So a limit must exceed the first figure, and one near the second keeps those pages in memory.
Neither figure has the kernel's own memory, or the cache of files that are not mapped, such as RocksDB's.
A JVM tends to fill its heap: {HEAPS["rocksdb"]} MiB on RocksDB, and {HEAPS["memory"]} MiB in memory."""

Rounds = Sequence[Mapping[str, Result]]
Figure = Callable[[Result], float | None]


def lines(backlog: Backlog, rounds: Rounds, budget: float) -> Iterator[str]:
    yield (
        f"{backlog.events:,} events of {backlog.bytes / backlog.events:.0f} bytes on average, in "
        f"{backlog.partitions} partitions a topic; up to {backlog.most_waiting:,} predictions wait at a time."
    )
    if len(rounds) > 1:
        yield f"Each figure is the median of {len(rounds)} interleaved rounds, with any range in brackets."
        yield "A ratio is taken within each round."
    runs = {key: found for key in NAMES if (found := [each[key] for each in rounds if key in each])}
    yield ""
    rates = ("Events per CPU-second", "In the second half")
    yield _row("Contestant", *rates, "Anonymous memory", "Resident memory", "CPU time", "Counts")
    yield "|---|--:|--:|--:|--:|--:|---|"
    for key, results in runs.items():
        memory = (f"{median(map(figure, results)) / 1e6:,.0f} MB" for figure in (_anonymous, _resident))
        warm = [run.warm_rate for run in results if run.warm_rate]
        yield _row(
            NAMES[key],
            spread([run.rate for run in results], ",.0f"),
            f"{median(warm):,.0f}" if warm else "",
            *memory,
            f"{median(run.usage.cpu_seconds for run in results):.1f} s",
            "right" if all(run.right for run in results) else "WRONG",
        )
    yield from ("", METHOD, *_remarks(backlog, runs, budget))
    if ratios := list(_ratios(rounds)):
        yield from ("", "| Figure | Ratio | Measured | Target | Verdict |", "|---|---|--:|---|---|", *ratios)


def _remarks(backlog: Backlog, runs: Mapping[str, Sequence[Result]], budget: float) -> Iterator[str]:
    for key, results in runs.items():
        if min(run.events for run in results) < backlog.events:
            read = spread([run.events for run in results], ",.0f")
            pairs = median(sum(run.counts) for run in results)
            yield (
                f"{NAMES[key]} was stopped after {budget:g} s in each round, having read {read} events "
                f"and joined {pairs:,.0f} pairs. Its rate, memory and counts are of that part."
            )
        if start_up := median(run.start_up_seconds for run in results):
            yield f"{NAMES[key]} took {start_up:.1f} s of CPU to start, which is left out of its rate."
        if paused := median(run.collecting_seconds for run in results):
            yield f"{NAMES[key]} paused for {paused:.1f} s of wall time to collect garbage."


def _ratios(rounds: Rounds) -> Iterator[str]:
    for ours, peer, least in RATE_TARGETS:
        yield from _ratio(rounds, "Events per CPU-second", _rate, ours, peer, least=least)
    for ours, peer in WARM_PAIRS:
        yield from _ratio(rounds, "The same, in the second half", _warm_rate, ours, peer)
    for ours, peer, anonymous, resident in MEMORY_TARGETS:
        yield from _ratio(rounds, "Anonymous memory", _anonymous, ours, peer, most=anonymous)
        yield from _ratio(rounds, "Resident memory", _resident, ours, peer, most=resident)


def _ratio(
    rounds: Rounds,
    title: str,
    figure: Figure,
    ours: str,
    peer: str,
    least: float | None = None,
    most: float | None = None,
) -> Iterator[str]:
    """A row, unless no round has that figure, and right counts, from both."""
    pairs = [(each[ours], each[peer]) for each in rounds if ours in each and peer in each]
    figures = [(figure(a), figure(b)) for a, b in pairs if a.right and b.right]
    if not (ratios := [a / b for a, b in figures if a and b]):
        return
    target, outcome = "none", ""
    if least is not None:
        target, outcome = f"at least {least}", verdict(ratios, least=least)
    if most is not None:
        target, outcome = f"at most {most}", verdict(ratios, most=most)
    measured = spread(ratios)
    if len(ratios) < len(rounds):
        measured += f", from {len(ratios)} of {len(rounds)} rounds"
    yield _row(title, f"{NAMES[ours]} / {NAMES[peer]}", measured, target, outcome)


def _rate(result: Result) -> float:
    return result.rate


def _warm_rate(result: Result) -> float | None:
    return result.warm_rate


def _anonymous(result: Result) -> float:
    return result.usage.peak.anonymous


def _resident(result: Result) -> float:
    return result.usage.peak.resident


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
