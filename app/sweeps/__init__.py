"""Searching for a better model: many jobs, each with other values for some of one job's settings."""
