"""Pure functions from counts to metrics, curves and rankings."""
