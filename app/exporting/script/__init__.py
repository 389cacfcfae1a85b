"""Holds the parts of a download's `predict.py` that need PyTorch. The server never imports them."""
