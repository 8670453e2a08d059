"""`monitor rules`."""

import sys
from argparse import Namespace

from monitor.config import load_config
from monitor.outputs.prometheus.rules import rule_groups, rules_yaml


def main(args: Namespace) -> None:
    sys.stdout.write(rules_yaml(rule_groups(load_config(args.config), args.runbook_url, args.ignore_task)))
