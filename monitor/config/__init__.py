"""The config file: its keys, and how it is read."""

from monitor.config.fleet import BrokenTask, FleetConfig, load_fleet, load_task
from monitor.config.loading import load_config
from monitor.config.model import Config, ProcessConfig, TaskConfig
from monitor.config.rules import Rule

__all__ = [
    "BrokenTask",
    "Config",
    "FleetConfig",
    "ProcessConfig",
    "Rule",
    "TaskConfig",
    "load_config",
    "load_fleet",
    "load_task",
]
