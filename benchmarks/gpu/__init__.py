"""The checks of `scripts/gpu-check`, and what runs them. `benchmarks.gpu_checklist` lists them by part."""
