"""Tensors, the graph that ops add to, its gradients, and the ways to run it."""
