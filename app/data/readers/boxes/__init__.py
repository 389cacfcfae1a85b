"""Reads images and the boxes around their objects."""
