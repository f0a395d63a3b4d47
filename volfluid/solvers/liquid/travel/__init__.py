"""Liquid that moves with its container, so that steady motion changes nothing. See `departure`."""
