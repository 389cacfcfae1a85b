"""The parts of a download's `predict.py` that need PyTorch. The server reads them, and never imports them."""
