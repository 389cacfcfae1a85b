"""Importing this imports what servers and their children would, for `forking` to start them from."""

import gc
import importlib
import pkgutil

import app
import engine

# Not huggingface_hub, which reads its variables as it is imported.
LIBRARIES = ("chardet", "duckdb", "openpyxl", "optuna", "scipy.spatial", "sklearn.datasets")
LEFT_OUT = (
    "app.__main__",
    "app.cluster.",
    "app.exporting.shipped.",
    "app.quantizing.",  # onnxruntime's threads would not outlast a fork.
    "engine.backends.cuda.",
)

gc.disable()
for package in (app, engine):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.startswith(LEFT_OUT):
            importlib.import_module(module.name)
for library in LIBRARIES:
    importlib.import_module(library)
gc.freeze()  # A collection in a fork would copy every page that it looks at.
gc.set_threshold(50_000)
gc.enable()
