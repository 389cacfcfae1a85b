"""This package maps an evaluation's rows by their embeddings, and finds their nearest training rows."""
