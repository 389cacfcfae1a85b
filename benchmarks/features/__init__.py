"""Times the features that no other benchmark does, at a usual size and at ten times that."""
