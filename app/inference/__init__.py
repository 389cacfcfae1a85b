"""Predicting, evaluating and explaining with a checkpoint, and the processes that do it."""
