"""Editing model documents, and describing what changed between versions."""
