"""The Python client of a Layersmith workbench."""
