"""PromQL for how much a counter has grown, for rules and dashboards alike."""

from monitor.outputs.prometheus.catalogue import PREFIX

_STARTED = "process_start_time_seconds"
_SLOWEST_START = 900  # seconds from a process's start to its first scrape


def growth(counter: str, window: str, seconds: str | int) -> str:
    """`increase`, which cannot see what was counted before a series' first sample, corrected for that.

    A counter starts at 0 with its process, or later with its series. If it did so within the window, it has
    grown by at least its whole value. That does not hold for an old process that is only newly scraped.
    `seconds` is the length of `window`.
    """
    increase = f"increase({counter}[{window}])"
    return f"""\
(
  (
    {counter} and on (job, instance) (
      time() - {_STARTED} < {seconds} + {_SLOWEST_START}
      unless {_STARTED} == {_STARTED} offset {window}
    )
    or
    ({counter} unless {counter} offset {window})
    and on (job, instance) {PREFIX}build_info offset {window}
  )
  unless {increase} > {counter}
  or {increase}
)"""
