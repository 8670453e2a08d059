"""Queries that follow the dashboard's variables, and that a second monitor of the task cannot double."""

from monitor.outputs.prometheus.catalogue import CATALOGUE, PREFIX
from monitor.outputs.prometheus.rows import SEGMENT_LABELS

# Grafana escapes regex characters only in multi-select variables, so those take =~ and the others take =.
TARGET = 'job=~"$job", instance=~"$instance"'
_FILTERS = {
    "model": 'model=~"$model"',
    "version": 'version=~"$version"',
    "class": 'class=~"$class"',
    "window": 'window="$window"',
}


def _labels(name: str) -> tuple[str, ...]:
    if name.endswith("_bucket"):
        return (*CATALOGUE[name.removesuffix("_bucket")].labels, "le")
    return CATALOGUE[name].labels


def select(name: str, **equal: str) -> str:
    """One series for each monitor. Unless the panel shows monitors apart, use `gauge` or `rate`."""
    matchers = {label: _FILTERS[label] for label in _labels(name) if label in _FILTERS}
    matchers |= {label: f'{label}="{value}"' for label, value in equal.items()}
    return PREFIX + name + "{" + ", ".join(['task="$task"', TARGET, *matchers.values()]) + "}"


def _once(name: str, series: str) -> str:
    # Every monitor of a task reads all of its events.
    if SEGMENT_LABELS in _labels(name):  # their names depend on the config
        return f"max without (job, instance, pod, container, namespace, endpoint) ({series})"
    return f"max by ({', '.join(('task', *_labels(name)))}) ({series})"


def gauge(name: str, **equal: str) -> str:
    return _once(name, select(name, **equal))


def per_second(counter: str) -> str:
    """A series that is new on a monitor that was already scraped counts from 0, which `rate` cannot see.

    What a monitor had counted by its first scrape took an unknown time, so it is not drawn.
    """
    earlier = "offset $__rate_interval"
    new = f"({counter} unless {counter} {earlier}) and on (job, instance) {PREFIX}build_info {earlier}"
    return f"(({new}) / ($__rate_interval_ms / 1000) or rate({counter}[$__rate_interval]))"


def rate(name: str, **equal: str) -> str:
    return _once(name, per_second(select(name, **equal)))


def total(by: str, query: str) -> str:
    """Adds up the result of `gauge` or `rate`."""
    return f"sum by ({by}) ({query})"


def of_monitors(series: str) -> str:
    """Narrows series without a `task` label to its monitors, those that went down in the last day too."""
    return f"{series} and on (job, instance) last_over_time({select('build_info')}[1d])"
