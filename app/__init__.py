"""The workbench holds the HTTP API, the store, datasets and jobs."""

__version__ = "0.2.0"
