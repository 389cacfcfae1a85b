"""This package reads checkpoints from files and writes them to files."""
