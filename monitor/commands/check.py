"""`monitor check`."""

from argparse import Namespace

from monitor.config import Config, load_config
from monitor.outputs.prometheus.budget import most_samples
from monitor.sources.kafka.libraries import check_settings
from monitor.sources.registry import require_libraries


def main(args: Namespace) -> None:
    config = load_config(args.config)
    check_settings(config.kafka)
    if config.schema_registry:
        require_libraries()
    print(f"{args.config or 'the default config'} is valid: {_description(config)}")
    print(_scrape_size(config))


def _scrape_size(config: Config) -> str:
    samples, cap = most_samples(config), config.web.max_samples
    size = (
        f"With all of `max_series` ({config.max_series:,}) in use, a scrape needs up to {samples:,} samples."
    )
    if samples > cap:
        size += f" Past `web.max_samples` ({cap:,}), the least busy series are left out."
    return size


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
