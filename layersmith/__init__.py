"""The Python client of a Layersmith workbench.

import layersmith

bench = layersmith.connect()
model = bench.fit(frame, target="churn")
model.predict(new_frame)
"""

from layersmith.checkpoints import Checkpoint, Evaluation
from layersmith.datasets import Dataset
from layersmith.errors import LayersmithError, LayersmithWarning
from layersmith.jobs import Job, Sweep
from layersmith.models import Model
from layersmith.workbench import Workbench, connect

__all__ = [
    "Checkpoint",
    "Dataset",
    "Evaluation",
    "Job",
    "LayersmithError",
    "LayersmithWarning",
    "Model",
    "Sweep",
    "Workbench",
    "connect",
]
