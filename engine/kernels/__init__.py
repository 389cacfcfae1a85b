"""Defines what a backend runs: scalar expressions over strided views of buffers."""
