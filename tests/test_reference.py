"""The pages of docs/reference leave out no key, metric or warning."""

import re
from itertools import product

import pytest

from config.generate import REFERENCE, ROOT
from config.reference import keys
from monitor.config import Config
from monitor.outputs.prometheus.catalogue import CATALOGUE, PREFIX
from monitor.outputs.report.model import Report

KEYS = list(keys(Config))
CONFIG_PAGE = (REFERENCE / "config.md").read_text()
METRICS_PAGE = (REFERENCE / "metrics.md").read_text()


def row_names(page):
    """The name that begins each row, with its braces expanded, and its `_file` form if it is marked."""
    for name, mark in re.findall(r"^\| `([^`]+)`(†?)", page, re.MULTILINE):
        for parts in product(*(part.split(",") for part in re.split("[{}]", name))):
            yield "".join(parts)
            if mark:
                yield "".join(parts) + "_file"


def test_every_key_has_a_description():
    assert [key.path for key in KEYS if not key.field.description] == []


def test_every_key_is_on_the_page():
    paths = {key.path for key in KEYS}
    sections = {path.rpartition(".")[0] for path in paths}
    assert paths - sections <= set(row_names(CONFIG_PAGE)) <= paths


@pytest.mark.parametrize(
    "row",
    [
        "| `join.settle` | `on_label` | `on_label`, `after_wait` |",
        "| `windows` | `[5m, 1h, 24h]` | ≤12 entries |",
        "| `alerts.drop` |  | ≥0, <1 |",
        "| `schema_registry.url` | required |  |",
    ],
)
def test_defaults_and_limits_are_shown_as_a_user_writes_them(row):
    assert row in CONFIG_PAGE


def test_folded_rows_spell_exactly_the_metrics():
    shown = [name for name in row_names(METRICS_PAGE) if name.startswith(PREFIX)]
    assert sorted(shown) == sorted(PREFIX + name for name in CATALOGUE)


def test_a_metrics_type_can_be_told_without_a_column():
    for name, family in CATALOGUE.items():
        assert (family.type == "counter") == name.endswith("_total")
        assert (family.type == "histogram") == family.help.startswith("Histogram")


def test_every_key_of_the_report_and_every_warning_code_is_on_the_page():
    source = "\n".join(path.read_text() for path in (ROOT / "monitor").rglob("*.py"))
    constants = dict(re.findall(r'^([A-Z_]+) = "(\w+)"', source, re.MULTILINE))
    raised = re.findall(r'(?:\bWarning\(|warn_once\(|warnings\[)\s*(?:"(\w+)"|([A-Z_]+)\b)', source)
    codes = {code or constants[constant] for code, constant in raised}
    assert {"biased_labels", "stray_times"} <= codes
    assert [name for name in (*Report.__struct_fields__, *codes) if f"`{name}`" not in METRICS_PAGE] == []
