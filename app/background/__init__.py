"""Child processes, their watchdog, and the tasks that run in them."""
