"""Predicts from raw input with the model beside this file, and prints JSON.

    pip install torch safetensors numpy pillow    # and tokenizers, for a pretrained model of text
    python predict.py rows.csv             or .tsv, .json, .jsonl or .npz, with the columns of training
    python predict.py cat.jpg dog.png      for a model of one image
    python predict.py yes.wav no.mp3       for a model of one sound, which needs soundfile and scipy too
    python predict.py --text "Some words"  for a model of one text; a .txt file has one on each line
    python predict.py --prompt "Once"      for a language model, which continues it

With `--onnx model.onnx` it runs the ONNX download, and needs onnxruntime in place of torch and safetensors.
With chardet installed, it finds the encoding of any text file that is not UTF-8.

In Python, `Predictor().predict([{"column": value}])` does the same. Keep `layersmith_runtime` beside this
file: it is the code that the server predicts with. All names and figures are in model.safetensors.
"""

from layersmith_runtime.app.exporting.script.rows import Predictor, main

__all__ = ["Predictor"]

if __name__ == "__main__":
    main(__doc__)
