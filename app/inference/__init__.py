"""Predicts and explains with a checkpoint, in processes that keep it compiled."""
