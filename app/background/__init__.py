"""Runs child processes, watches them, and queues the tasks that they work on."""
