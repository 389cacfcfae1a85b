"""Holds small helpers that know nothing of datasets, models or jobs."""
