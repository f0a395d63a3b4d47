"""What a run folder holds: the names of its files, run.json, and the stored frames."""
