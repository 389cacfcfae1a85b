"""Generates CUDA C for NVIDIA GPUs, and compiles and launches it through CuPy."""
