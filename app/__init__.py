"""The workbench: HTTP API, store, datasets and jobs."""

__version__ = "0.1.0"
