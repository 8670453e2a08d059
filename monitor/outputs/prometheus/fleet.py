"""One scrape of every task of a fleet."""

from monitor.outputs.each_task import EachTask
from monitor.outputs.prometheus.budget import shared_budget, within_budget
from monitor.outputs.prometheus.exposition import Samples, join_samples, write_samples, write_standing
from monitor.outputs.prometheus.rows import Scrape, Standing
from monitor.outputs.status import FleetStatus, Status, StoppedTask


def render_fleet_metrics(fleet: FleetStatus, kept: EachTask[Samples], content_type: str) -> bytes:
    """Each family once, with the samples of every task. A task that cannot be shown counts as stopped."""
    written, stopped = [], dict(fleet.stopped)
    budgets = shared_budget(fleet.tasks)

    def samples_of(status: Status) -> Samples:
        status, report = within_budget(status, budgets[status.snapshot.config.name])
        return write_samples(Scrape(status, report, in_fleet=True))

    rendered = kept.renew(fleet.tasks, samples_of)
    for name, status in fleet.tasks.items():
        samples = rendered.get(name)
        if isinstance(samples, StoppedTask):
            stopped[name] = samples
        else:
            written.append(samples or write_standing(Standing.of(status)))
    for name, task in stopped.items():
        written.append(write_standing(Standing(name, task.alert_labels, stopped_for=task.reason)))
    written += [write_standing(Standing(name, {}, removed=True)) for name in sorted(fleet.removed)]
    return join_samples(written, content_type)
