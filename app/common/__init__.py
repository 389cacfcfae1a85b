"""Small helpers that know nothing of datasets, models or jobs."""
