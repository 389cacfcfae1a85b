"""This package keeps a model up to date: it adds rows to a dataset, retrains, and compares checkpoints."""
