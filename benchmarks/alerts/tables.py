"""Prints tables, and keeps the targets that their cells miss."""

from benchmarks.alerts.runs import Result
from benchmarks.alerts.streams import DAY

SETTLED = 14 * DAY


class Targets:
    def __init__(self) -> None:
        self.missed: list[str] = []

    def cell(self, what: str, value: float, most: float, style: str = ".2f") -> str:
        if not value <= most:
            self.missed.append(f"{what}: {value:{style}} is over {most}")
        return f"{value:{style}}"

    def false_pages(self, name: str, result: Result, a_month: float = 1) -> list[str]:
        return [
            self.cell(f"{name}, false pages in the first 14 days", result.pages_a_run(0, SETTLED), 2),
            self.cell(f"{name}, false pages a month", result.pages_a_month(SETTLED), a_month),
        ]


def head(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n|---{'|--:' * (len(titles) - 1)}|")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
