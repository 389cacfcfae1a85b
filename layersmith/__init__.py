"""The Python client of a Layersmith workbench.

import layersmith

bench = layersmith.connect()
model = bench.fit(frame, target="churn")
model.predict(new_frame)
"""

from typing import TYPE_CHECKING, Any

from layersmith.checkpoints import Checkpoint, Evaluation
from layersmith.datasets import Dataset
from layersmith.errors import LayersmithError, LayersmithWarning
from layersmith.jobs import Job, Sweep
from layersmith.models import Model
from layersmith.workbench import Workbench, connect

if TYPE_CHECKING:
    from layersmith.estimators import Classifier, Regressor

__all__ = [
    "Checkpoint",
    "Classifier",
    "Dataset",
    "Evaluation",
    "Job",
    "LayersmithError",
    "LayersmithWarning",
    "Model",
    "Regressor",
    "Sweep",
    "Workbench",
    "connect",
]


if not TYPE_CHECKING:  # A type checker should still find a misspelt name.

    def __getattr__(name: str) -> Any:
        """Loads the estimators when they are first named, as importing scikit-learn takes a second."""
        if name not in ("Classifier", "Regressor"):
            raise AttributeError(f"module 'layersmith' has no attribute '{name}'")
        from layersmith import estimators

        return getattr(estimators, name)
