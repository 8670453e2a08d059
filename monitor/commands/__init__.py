"""A module for each command that takes more than a few lines. `monitor.cli` calls its `main`."""
