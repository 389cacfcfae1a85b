"""Holds files that a download holds under other names. Nothing here imports them."""
