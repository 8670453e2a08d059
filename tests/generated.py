"""Files that are generated from the source. `make generated` rewrites them, and a test compares them."""

from pathlib import Path

from monitor.config import Config
from monitor.outputs.prometheus.catalogue import CATALOGUE, PREFIX
from monitor.outputs.prometheus.rules import rule_groups, rules_yaml
from tests.deploy.generated import deployment_files
from tests.schemas import config_schema, report_schema

ROOT = Path(__file__).parent.parent


def quoted(names):
    return " ".join(f"`{name}`" for name in names)


def metrics_page():
    heading = "| Name | Type | Labels | Meaning |\n|---|---|---|---|\n"
    rows = (
        f"| `{PREFIX}{name}` | {spec.type} | {quoted(spec.labels)} | {spec.help} |\n"
        for name, spec in CATALOGUE.items()
    )
    return (ROOT / "docs/metrics.md").read_text().partition(heading)[0] + heading + "".join(rows)


def generated_files():
    return {
        ROOT / "docs/metrics.md": metrics_page(),
        ROOT / "config/prometheus/rules.yaml": rules_yaml(rule_groups(Config())),
        ROOT / "config/schemas/config.schema.json": config_schema(),
        ROOT / "config/schemas/report.schema.json": report_schema(),
        **deployment_files(),
    }


if __name__ == "__main__":
    for path, content in generated_files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
