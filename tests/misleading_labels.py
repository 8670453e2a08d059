"""Streams whose labels mislead in a way that can be worked out by hand. Each ends at NOW."""

from monitor.units import HOUR, MINUTE
from tests.driver import START, confusion
from tests.oracle import L, P

NOW = START + 12 * HOUR


def slow_mistakes():
    """Precision is 0.75 throughout. Right answers are labelled at once, and mistakes after 2 hours."""
    events = []
    for minute in range(12 * 60):
        time = START + minute * MINUTE
        for n, (predicted, truth) in enumerate(confusion(fp=3, fn=2) + confusion(tp=9, tn=6)):
            delay = 0 if predicted == truth else 2 * HOUR
            events += [P(f"{minute}-{n}", time, predicted), L(f"{minute}-{n}", time + delay, truth)]
    return [event for event in events if event.time < NOW]


def reviewed_sample(unflagged_share=0.1):
    """Recall is 0.5. Every flag is labelled at once, and that share of the rest."""
    events = []
    for time in range(START, NOW, HOUR):
        for n, (predicted, truth) in enumerate(confusion(tp=100, fp=20, fn=100, tn=400)):
            events.append(P(f"{time}-{n}", time, predicted))
            if predicted or n % 100 < 100 * unflagged_share:
                events.append(L(f"{time}-{n}", time, truth))
    return events
