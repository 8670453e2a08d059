from config.generate import CONFIG  # noqa: F401  # MOVED
