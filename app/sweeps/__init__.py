"""This package runs hyperparameter sweeps: many jobs that each vary some settings of one job."""
