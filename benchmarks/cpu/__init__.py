"""Real jobs on the processor, beside PyTorch: `python -m benchmarks.cpu --help`."""
