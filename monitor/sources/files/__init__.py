"""Events from JSON, CSV and Parquet files, and from tables in memory."""

from monitor.sources.files.file_events import FileEvents, read_files

__all__ = ["FileEvents", "read_files"]
