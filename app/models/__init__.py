"""Edits model documents, and describes what changed between versions."""
