"""Holds the parts of a forecast: its seasons, what its Inputs read, its scaling, band and scores."""
