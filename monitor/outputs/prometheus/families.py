"""Gathers samples into the catalogue's families."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain

from prometheus_client.core import HistogramMetricFamily, Metric

from monitor.config import TaskConfig
from monitor.outputs.prometheus.catalogue import CATALOGUE, PREFIX, SEGMENT_LABELS
from monitor.units import NEVER, SECOND

Labels = tuple[str, ...]
_REMEMBERED = 20_000  # sets of labels of one shape
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class Families:
    """Samples by their name in the catalogue. Label values come in the catalogue's order, without `task`."""

    def __init__(self, config: TaskConfig) -> None:
        self._task, self._segment_labels = config.name, segment_labels(config.segments)
        self._samples: defaultdict[str, list[tuple[float, Labels]]] = defaultdict(list)
        self._histograms: list[Metric] = []

    def add(self, name: str, value: float | None, *label_values: str) -> None:
        """An undefined value is left out, never exported as 0."""
        if value is not None:
            self._samples[name].append((value, label_values))

    def add_each(self, name: str, values: Iterable[float | None], labels: Iterable[Labels]) -> None:
        if samples := [(value, row) for value, row in zip(values, labels, strict=True) if value is not None]:
            self._samples[name] += samples

    def add_histogram(self, name: str, bounds: Sequence[float], counts: Sequence[int], total: float) -> None:
        family = HistogramMetricFamily(PREFIX + name, CATALOGUE[name].help, labels=["task"])
        buckets = zip([*map(str, bounds), "+Inf"], accumulate(counts), strict=True)
        family.add_metric([self._task], list(buckets), total)
        self._histograms.append(family)

    def __iter__(self) -> Iterator[tuple[Metric, str]]:
        """Each family, and those of its sample lines that are written here. Both formats spell them alike.

        The library checks and escapes every label of every sample anew, and so misses the targets for a
        scrape in benchmarks/series.py. It therefore gets no samples of the families that grow with models.
        """
        for name, samples in self._samples.items():
            spec, full_name = CATALOGUE[name], PREFIX + name
            expanded = (self._segment_labels if label == SEGMENT_LABELS else [label] for label in spec.labels)
            label_names = tuple(chain.from_iterable(expanded))
            family, lines = Metric(full_name.removesuffix("_total"), spec.help, spec.type), []
            if "model" in label_names:
                written = _label_writer(self._task, label_names)
                lines = [f"{full_name}{written(labels)} {float(value)!r}\n" for value, labels in samples]
            else:
                for value, labels in samples:
                    named = dict(zip(label_names, labels, strict=True), task=self._task)
                    family.add_sample(full_name, named, value)
            yield family, "".join(lines)
        yield from ((family, "") for family in self._histograms)


@lru_cache(maxsize=64)
def _label_writer(task: str, names: Labels) -> Callable[[Labels], str]:
    """Writes labels in the library's order. Most are those of the last scrape, so they are remembered."""
    places = sorted((name, place) for place, name in enumerate(("task", *names)))
    template = "{{" + ",".join(f'{name}="{{{place}}}"' for name, place in places) + "}}"
    escaped = lru_cache(_REMEMBERED)(lambda value: value.translate(_ESCAPES))

    @lru_cache(_REMEMBERED)
    def written(values: Labels) -> str:
        # Only the samples of a rule with `*` have this label.
        return template.format(escaped(task), *map(escaped, values)).replace(',segment=""', "")

    return written


def seconds(instant: int | None) -> float | None:
    return None if instant in (None, NEVER) else instant / SECOND


def segment_labels(fields: Sequence[str]) -> list[str]:
    """`user.country` becomes `segment_user_country`. Names that would collide get their position."""
    names = ["segment_" + re.sub(r"[^a-z0-9]+", "_", field.lower()).strip("_") for field in fields]
    return names if len(set(names)) == len(names) else [f"{name}_{n}" for n, name in enumerate(names, 1)]
