"""Evaluations that are kept: running them in the background, and looking into what they found."""
