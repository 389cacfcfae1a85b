"""Fits the strong baseline of a job: what scikit-learn scores on the same columns and the same split."""
