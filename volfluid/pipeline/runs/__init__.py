"""One command's work in a run folder, and reading frames without one."""
