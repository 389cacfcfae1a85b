"""Turns a dataset into what a network learns from: features, tasks and splits."""
