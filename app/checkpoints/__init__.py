"""Using checkpoints: files in and out, prediction and evaluation."""
