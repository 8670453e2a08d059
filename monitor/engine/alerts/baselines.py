LEARNED_FROM = 28 * 1440  # MOVED: baseline.FITTED_FROM, which is milliseconds
