"""What a rule is written in: PromQL, and Go templates in which a label's value is only ever data."""

from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import indent
from typing import Any, NamedTuple

from monitor.outputs.prometheus.catalogue import PREFIX
from monitor.units import MINUTE, SECOND

_STARTED = "process_start_time_seconds"
_SLOWEST_START = 15 * MINUTE  # from a process's start to its first scrape


class AlertingRule(NamedTuple):
    """One entry of a rule file. `wait` is its `for`, and the texts are Go templates."""

    name: str
    severity: str
    summary: str
    description: str
    expr: str
    wait: str | None = None
    incident_url: str | None = None

    def as_rule(self, runbook: str | None, labels: Mapping[str, str]) -> dict[str, Any]:
        return {
            "alert": self.name,
            "expr": self.expr,
            **({"for": self.wait} if self.wait else {}),
            "labels": {"severity": self.severity, **labels},
            "annotations": {
                "summary": self.summary,
                "description": self.description,
                **({"runbook_url": f"{literal(runbook)}#{self.name.lower()}"} if runbook else {}),
                **({"incident_url": self.incident_url} if self.incident_url else {}),
            },
        }


def quoted(text: str) -> str:
    """A string literal in ASCII, for PromQL and Go templates alike."""
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if " " <= character <= "~":
        return "\\" + character if character in '"\\' else character
    return f"\\U{ord(character):08x}"


def block(expr: str) -> str:
    return f"(\n{indent(expr, '  ')}\n)"


@dataclass(frozen=True)
class TaskSelector:
    """Writes selectors that match only the series of the tasks that a rule file covers."""

    matchers: tuple[str, ...]

    def metric(self, name: str, *matchers: str) -> str:
        return self.select(PREFIX + name, *matchers)

    def active(self, *alerts: str) -> str:
        """Those alerts' own series, pending or firing."""
        operator = "=~" if len(alerts) > 1 else "="
        return self.select("ALERTS", f'alertname{operator}"{"|".join(alerts)}"')

    def firing(self, alert: str, by: str = "task") -> str:
        """What keeps an alert open. A task that a reload has removed has none to keep."""
        series = self.select("ALERTS", f'alertname="{alert}"', 'alertstate="firing"')
        return f"max by ({by}) ({series} unless on (task) {self.metric('task_removed')})"

    def held_while_behind(self, alert: str, expr: str, by: str = "task") -> str:
        """Only a monitor that has caught up starts or ends the alert, so a restart does neither."""
        current = f"{self.metric('caught_up')} == 1"
        return (
            f"{block(expr)} and on (task) {current}\nor\n{self.firing(alert, by)}\nunless on (task) {current}"
        )

    def select(self, name: str, *matchers: str) -> str:
        listed = ", ".join((*matchers, *self.matchers))
        return f"{name}{{{listed}}}" if listed else name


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
      time() - {_STARTED} < {seconds} + {_SLOWEST_START // SECOND}
      unless {_STARTED} == {_STARTED} offset {window}
    )
    or
    ({counter} unless {counter} offset {window})
    and on (job, instance) {PREFIX}build_info offset {window}
  )
  unless {increase} > {counter}
  or {increase}
)"""


def literal(text: str) -> str:
    return f"{{{{ {quoted(text)} }}}}" if "{{" in text else text


def bind_own(*labels: str) -> str:
    """Sets `$own` to matchers for the alert's own labels. Go's %+q is also a PromQL string, in ASCII."""
    layout = ",".join(f"{label}=%+q" for label in labels)
    values = " ".join(f"$labels.{label}" for label in labels)
    return f'{{{{ $own := printf "{layout}" {values} }}}}'


def query(promql: str) -> str:
    """A pipeline that runs the query, with `$own` for its `%s`."""
    return f"printf `{promql}` $own | query"


def with_value(promql: str, text: str, show: str) -> str:
    """`text`, with the query's value for its `%s`; nothing if there is no value."""
    return "{{ with " + query(promql) + " }}" + text % f"{{{{ first . | value | {show} }}}}" + "{{ end }}"


def each(promql: str, text: str, order: str, between: str = ", ") -> str:
    """`text` for each series of the query, in the order of one label."""
    rows = f'{query(promql)} | sortByLabel "{order}"'
    return "{{ range $n, $_ := " + rows + " }}{{ if $n }}" + between + "{{ end }}" + text + "{{ end }}"
