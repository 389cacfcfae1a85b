"""Pretrained backbones: which there are, and getting their weights into the store."""
