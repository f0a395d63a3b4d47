"""Cache keys: digests of what a file is made from. A file is made again when one changes."""
