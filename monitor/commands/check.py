"""`monitor check`."""

from argparse import Namespace

from monitor.config import Config, FleetConfig, load_fleet
from monitor.errors import InputError
from monitor.outputs.prometheus.budget import most_samples
from monitor.sources.kafka.libraries import check_settings
from monitor.sources.registry import require_libraries


def main(args: Namespace) -> None:
    fleet, place = load_fleet(args.config), args.config or "the default config"
    check_settings(fleet.process.kafka)
    if fleet.process.schema_registry:
        require_libraries()
    descriptions = [_description(config) for config in fleet.tasks.values()]
    if not fleet.listed:
        print(f"{place} is valid: {descriptions[0]}")
    else:
        print(f"{place}: {len(fleet.tasks):,} of {len(fleet.tasks) + len(fleet.broken):,} tasks are valid")
        for description in descriptions:
            print(f"  {description}")
    if fleet.tasks:
        print(_scrape_size(fleet))
    if fleet.broken:
        reasons = (task.reason for task in fleet.broken.values())
        raise InputError("\n".join([f"these tasks would not run: {', '.join(fleet.broken)}", *reasons]))


def _scrape_size(fleet: FleetConfig) -> str:
    series = sum(config.max_series for config in fleet.tasks.values())
    samples, cap = sum(map(most_samples, fleet.tasks.values())), fleet.process.web.max_samples
    size = f"With all of `max_series` ({series:,}) in use, a scrape needs up to {samples:,} samples."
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
