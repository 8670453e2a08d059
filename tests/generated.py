from config.generate import ROOT  # noqa: F401  # MOVED
