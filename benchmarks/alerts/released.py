"""Plays pickled streams through whichever `monitor` is on the path, which is how the release is measured."""

import pickle
import sys

from benchmarks.alerts.ours import Ours
from benchmarks.alerts.runs import play

if __name__ == "__main__":
    streams, falls, seed = pickle.load(sys.stdin.buffer)
    pickle.dump(play(Ours(streams.trials.shape[1]), streams, falls, seed), sys.stdout.buffer)
