"""The workbench: HTTP API, store, datasets and jobs."""

__version__ = "0.2.0"
