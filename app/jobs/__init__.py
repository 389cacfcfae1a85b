"""This package checks and queues training jobs, trains them in workers, and supervises those workers."""
