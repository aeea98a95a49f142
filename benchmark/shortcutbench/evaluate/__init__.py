"""Metrics, selection rules and statistics."""
