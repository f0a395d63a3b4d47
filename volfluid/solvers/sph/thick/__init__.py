"""The step of a liquid that is too thick for explicit viscosity. Start with `step`."""
