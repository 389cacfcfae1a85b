"""Makes the int8 variant of a checkpoint's `onnx-raw` file, and scores it beside the original."""
