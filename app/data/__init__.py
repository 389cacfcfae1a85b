"""Reads files into typed columns, and describes what they hold."""
