from monitor.engine.alerts.baseline import MIN_TRIALS as MIN_TRIALS  # MOVED

DAY, LEARNING = 1440, 2880  # MOVED: units.DAY and baseline.LEARNING, which are milliseconds
