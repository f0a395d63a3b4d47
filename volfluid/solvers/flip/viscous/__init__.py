"""The FLIP solver's viscosity, and the drag of its walls. Start with `step.py`."""
