"""The ratios and verdicts that `make bench` prints."""

from dataclasses import replace
from types import SimpleNamespace

from benchmarks.measure import Memory, Usage
from benchmarks.peers import table
from benchmarks.peers.contestants import Progress, Result

BACKLOG = SimpleNamespace(events=1200, bytes=120_000, partitions=4, most_waiting=100)


def run(cpu_seconds, anonymous=100, resident=200):
    return Result(Usage(cpu_seconds, Memory(anonymous, resident)), BACKLOG.events, (1, 2), (1, 2))


def printed(**runs):
    names = [name.replace("_", "-") for name in runs]
    rounds = [dict(zip(names, each, strict=True)) for each in zip(*runs.values(), strict=True)]
    return "\n".join(table.lines(BACKLOG, rounds, budget=20))


def test_a_ratio_is_taken_within_each_round_so_that_drift_cancels():
    # The ratio of the two medians would be 2, which meets the target.
    text = printed(confluent=[run(1), run(2), run(10)], release_confluent=[run(0.8), run(4), run(9)])
    assert "the release on confluent | 0.90 (0.80 to 2.00) | at least 1 | missed |" in text


def test_each_kind_of_memory_has_its_own_ratio():
    text = printed(confluent=[run(1, 20, 130)], streams=[run(1, 100, 200)])
    pair = "monitor on confluent / Kafka Streams on RocksDB"
    assert f"| Anonymous memory | {pair} | 0.20 | at most 0.25 | met |" in text
    assert f"| Resident memory | {pair} | 0.65 | none |  |" in text


def test_a_run_that_miscounts_is_shown_and_gives_no_ratio():
    text = printed(confluent=[run(1), replace(run(0.1), counts=(0, 0))], bare=[run(2), run(2)])
    assert "WRONG" in text
    assert "bare loop | 2.00, from 1 of 2 rounds | at least 3 | missed |" in text


def test_start_up_is_left_out_for_a_peer_that_was_stopped_early():
    text = printed(confluent=[run(1)], quix=[replace(run(3), events=200, start_up_seconds=1)])
    assert "Quix Streams | 12.00 | at least 10 | met |" in text
    assert "Quix Streams was stopped after 20 s" in text


def test_the_second_half_leaves_out_a_slow_start():
    ours, jvm = replace(run(2), half_way=Progress(800, 1)), replace(run(12), half_way=Progress(600, 9))
    text = printed(confluent=[ours], streams=[jvm])
    assert "| Kafka Streams on RocksDB | 100 | 200 |" in text
    assert "second half | monitor on confluent / Kafka Streams on RocksDB | 2.00 |" in text
