"""All that reads the run folders of earlier releases."""
