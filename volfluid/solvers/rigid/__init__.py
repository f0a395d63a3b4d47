"""Rigid bodies: their motion, and their contacts with each other and with the tank."""
