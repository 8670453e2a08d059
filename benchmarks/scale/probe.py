from benchmarks.measure import disk_bytes, megabytes  # noqa: F401  # MOVED
