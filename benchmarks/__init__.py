"""Measurements of speed, each beside PyTorch in the same run."""
