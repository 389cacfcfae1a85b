"""Training jobs: submitting them, the worker that trains, and the supervisor between the two."""
