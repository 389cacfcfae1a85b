"""Implements the `layersmith` command, with one file for each subcommand."""
