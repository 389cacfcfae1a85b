"""What an evaluation keeps and shows for each task. Only evaluations import these, never a worker."""
