"""The run folder as a cache: which files are current, which move aside, and which come back."""
