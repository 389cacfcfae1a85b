"""Holds what an evaluation keeps and shows for each task. Only evaluations import it, never a worker."""

from app.learning.tasks.views import boxes, classes, forecasts, images, numbers  # noqa: F401  Each registers some.
