"""Checkpoints to and from files."""
