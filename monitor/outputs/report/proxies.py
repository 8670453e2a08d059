"""How far proxy labels can be believed, and the warning for a proxy that was taken for the truth."""

from collections.abc import Iterator

from monitor.engine.counts import keys
from monitor.engine.counts.keys import Kind
from monitor.engine.join.rows import rows_an_event
from monitor.engine.snapshot import Snapshot
from monitor.outputs.report.model import ProxyRecord, Warning
from monitor.outputs.status import Status
from monitor.outputs.wording import window_lead

_OFTEN, _ENOUGH = 0.02, 10  # the share and the number of disagreements that are worth a warning


def proxy_rows(snapshot: Snapshot, window: str) -> Iterator[ProxyRecord]:
    found = {each.series: each for each in snapshot.agreement.get(window, ())}
    for number, model, version in snapshot.models(found):
        _, *counts, share = found[number]
        judged, labelled, agreed = (count // rows_an_event(snapshot.config) for count in counts)
        yield ProxyRecord(model, version, window, judged, labelled, agreed, share)


def sources_disagree(status: Status) -> Iterator[Warning]:
    """A source with one `value`, such as chargebacks, is there to overrule the others."""
    config, window = status.snapshot.config, status.warning_window
    rivals = [source for source in config.label_sources if not source.is_proxy and source.value is None]
    if len(rivals) < 2 or window not in status.snapshot.windows:
        return
    twice = status.snapshot.windows[window].total.only(Kind.LABELLED_TWICE)
    both, differ = int(twice.counts.sum()), int(twice.counts @ keys.truth(twice.keys))
    if differ >= max(_OFTEN * both, _ENOUGH):
        yield Warning(
            "sources_disagree",
            f"{window_lead(window)}{both:,} predictions were labelled by two "
            f"sources, and in {differ:,} those disagree. The later label counts. If one source is a cheap or "
            "automatic judge, give it `role: proxy`, so that it never decides an outcome.",
        )
