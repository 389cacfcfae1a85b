"""Holds what an evaluation keeps and shows for each task. Only evaluations import it, never a worker."""
