"""Checks a file of labels or predictions, finds the rows not yet sent, and writes them as records."""
