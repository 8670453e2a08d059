"""The state folder, and what makes stored state safe to open."""

from monitor.engine.checkpoint.folder import StateFolder
from monitor.engine.checkpoint.task_folders import task_folder

__all__ = ["StateFolder", "task_folder"]
