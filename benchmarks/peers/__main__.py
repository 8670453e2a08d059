"""Run the contestants in turn on one backlog. Exits 1 if any fails or miscounts; a missed target is shown."""

import shutil
import sys
import time
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import release
from benchmarks.peers import builds, contestants, table
from benchmarks.peers.backlog import produce
from benchmarks.rounds import ROUNDS, turns
from tests.harness import Broker
from tests.harness.programs import CACHE


def arguments() -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000, help="predictions and labels together")
    parser.add_argument("--only", nargs="+", choices=table.NAMES, default=list(table.NAMES))
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="run them in turn this often")
    parser.add_argument("--budget", type=float, default=20, help="seconds for which Quix Streams reads")
    parser.add_argument("--no-budget", dest="budget", action="store_const", const=0, help="let it read all")
    args = parser.parse_args()
    if args.events < 1 or args.rounds < 1 or args.budget < 0:
        parser.error("--events and --rounds must be positive, and --budget cannot be negative")
    return args


def main(args: Namespace) -> None:
    runs = {
        "kafka-python": partial(contestants.ours, client="kafka-python"),
        "confluent": partial(contestants.ours, client="confluent"),
        "release-kafka-python": partial(contestants.released, client="kafka-python"),
        "release-confluent": partial(contestants.released, client="confluent"),
        "fetch-kafka-python": partial(contestants.bare_fetch, client="kafka-python"),
        "fetch-confluent": partial(contestants.bare_fetch, client="confluent"),
        "bare": contestants.bare_loop,
        "quix": partial(contestants.quix, budget=args.budget),
        "streams": partial(contestants.kafka_streams, store="rocksdb"),
        "streams-memory": partial(contestants.kafka_streams, store="memory"),
    }
    preparations = {
        "release-kafka-python": release.python,
        "release-confluent": release.python,
        "quix": builds.quix_python,
        "streams": builds.streams_classpath,
        "streams-memory": builds.streams_classpath,
    }
    chosen = [key for key in table.NAMES if key in args.only]
    for key in preparations.keys() & chosen:
        preparations[key]()  # a broken build should not surface minutes into the run
    rounds, failures = [{} for _ in range(args.rounds)], []
    CACHE.mkdir(exist_ok=True)
    # Not the system's temporary folder, which may be memory.
    with TemporaryDirectory(prefix="bench-", dir=CACHE) as scratch, Broker(Path(scratch, "broker")) as broker:
        print(f"Producing {args.events:,} events.", file=sys.stderr)
        backlog = produce(broker, args.events)
        for number, key in turns(chosen, args.rounds):
            name, folder = table.NAMES[key], Path(scratch, f"{key}-{number}")
            folder.mkdir()
            started = time.monotonic()
            try:
                result = rounds[number][key] = runs[key](backlog, folder)
            except RuntimeError as error:
                failures.append(f"{name} failed: {error}")
                print(f"Round {number + 1}: {name} failed.", file=sys.stderr)
                continue
            finally:
                shutil.rmtree(folder)
            progress = f"{result.rate:,.0f} events per CPU-second, in {time.monotonic() - started:.0f} s"
            print(f"Round {number + 1}: {name}, {progress}.", file=sys.stderr)
            if not result.right:
                failures.append(f"{name} counted {result.counts}, not {result.expected}")
    print(*table.lines(backlog, rounds, args.budget), sep="\n", flush=True)
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main(arguments())
