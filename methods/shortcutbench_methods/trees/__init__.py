"""Boosted trees, the baseline on tabular data."""
