"""This package runs workers on a Ray cluster. The driver and the actors import Ray, but never the server."""
