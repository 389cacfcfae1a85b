"""What a network should give, how that is scored, and how its outputs read as predictions.

Targets are stored in checkpoints: keep their fields.
"""

from app.learning.tasks.classification import Classification
from app.learning.tasks.multilabel import Multilabel
from app.learning.tasks.reconstruction import Reconstruction
from app.learning.tasks.regression import Forecasting, Regression
from app.learning.tasks.segmentation import Segmentation

Target = Classification | Multilabel | Regression | Forecasting | Reconstruction | Segmentation

__all__ = [
    "Classification",
    "Forecasting",
    "Multilabel",
    "Reconstruction",
    "Regression",
    "Segmentation",
    "Target",
]
