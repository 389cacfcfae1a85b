"""Suggests a model and a job for a dataset."""
