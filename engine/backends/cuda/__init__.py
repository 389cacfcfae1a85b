"""CUDA C for NVIDIA GPUs, compiled and launched through CuPy."""
