"""The Flink SQL job that takes over the join."""

from monitor.flink.job import flink_job

__all__ = ["flink_job"]
