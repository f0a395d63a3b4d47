"""report.html: one page on a comparison, which works offline from the run folder."""
