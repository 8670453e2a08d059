"""`monitor check`."""

import logging
from argparse import Namespace
from bisect import bisect_right

from monitor.config import Config, load_config
from monitor.service.footprint import MEMORY_LIMIT, SCRAPE_TIMEOUT_SECONDS, worst_case
from monitor.sources.kafka.libraries import check_settings
from monitor.sources.registry import require_libraries

log = logging.getLogger(__name__)


def main(args: Namespace) -> None:
    config = load_config(args.config)
    check_settings(config.kafka)
    if config.schema_registry:
        require_libraries()
    print(f"{args.config or 'the default config'} is valid: {_description(config)}")
    _print_worst_case(config)


def _print_worst_case(config: Config) -> None:
    most = worst_case(config)
    exported = f", of which {most.exported:,} are exported" * (most.exported < most.samples)
    print(
        f"At worst, with all of `max_series` ({config.max_series:,}) in use: about "
        f"{most.memory / 1e6:,.0f} MB of memory, and {most.samples:,} samples a scrape{exported}."
    )
    if most.memory > MEMORY_LIMIT:
        fitting = bisect_right(
            range(1, config.max_series),
            MEMORY_LIMIT,
            key=lambda series: worst_case(config.model_copy(update={"max_series": series})).memory,
        )
        log.warning(
            "warning: that is past the Kubernetes manifests' limit of 1Gi. Raise the limit, or %s.",
            f"set `max_series: {fitting}` or less" if fitting else "use fewer classes, segments or windows",
        )
    if most.scrape_seconds > SCRAPE_TIMEOUT_SECONDS:
        log.warning(
            "warning: such a scrape takes about %.0f s, past Prometheus' default timeout of %d s. "
            "Lower `web.max_samples`, or raise `scrape_timeout`.",
            *(most.scrape_seconds, SCRAPE_TIMEOUT_SECONDS),
        )


def _description(config: Config) -> str:
    kind = "binary" if config.label_space.binary else f"{len(config.classes)}-class"
    parts = [f"{kind}{' multi-label' * config.multilabel} task {config.name!r}"]
    if len(config.label_sources) > 1:
        parts.append(f"{len(config.label_sources)} label sources")
    if config.weighted:
        weights = [config.predictions.fields.weight, *(one.fields.weight for one in config.label_sources)]
        parts.append("weighted by " + " and ".join(f"`{path}`" for path in dict.fromkeys(weights) if path))
    parts.append(f"{len(config.alerts)} alert rules")
    if config.label_space.other is not None:
        counted = config.unknown_classes == "count"
        parts.append(f"unlisted classes {'count as __other__' if counted else 'are rejected'}")
    return ", ".join(parts)
