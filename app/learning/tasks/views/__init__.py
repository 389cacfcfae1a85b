"""Holds what an evaluation keeps and shows for each task. Only evaluations import it, never a worker."""

# Each of these registers some views.
from app.learning.tasks.views import boxes, classes, forecasts, images, numbers, passages  # noqa: F401
