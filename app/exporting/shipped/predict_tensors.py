"""Runs the model beside this file. Its weights came with no preprocessing, so it takes tensors.

pip install torch safetensors numpy
python predict.py tensors.json     {"name of an Input": [sample, ...], ...}
python predict.py tensors.npz      an array for each Input
"""

from layersmith_runtime.app.exporting.script.tensors import main, predict

__all__ = ["predict"]

if __name__ == "__main__":
    main(__doc__)
