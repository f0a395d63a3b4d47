"""What each command does: a `Request` in, and files in a run folder out."""
