"""The friction of a contact line, which is the edge of a wetted area."""

from volfluid.solvers.model import Model

# The drag for each length and speed, in Pa s. It stands for the flow in a wedge that is far thinner
# than a particle, and lets a raindrop run down a pane at about 0.1 m/s.
_LINE_FRICTION = 0.1


def line_friction(model: Model) -> float:
    """Return that drag over the liquid's density, in spacings²/s."""
    return _LINE_FRICTION / model.settings.fluid.density / model.spacing**2
