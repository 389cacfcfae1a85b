"""Builds downloads that run without Layersmith."""
