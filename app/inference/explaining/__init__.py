"""Explains why a checkpoint predicts what it does. All of it runs in a scoring process."""
