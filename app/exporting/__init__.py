"""Downloads that run without Layersmith."""
