"""From a dataset to what a network learns from: features, tasks and splits."""
