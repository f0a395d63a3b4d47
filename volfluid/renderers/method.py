"""How a render method describes itself."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from volfluid.core.particles import Particles
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.scene.settings import Settings

# For `Method.reads`: the keys of a method that traces rays through the liquid's surface.
TRACED_LIQUID = "surface", "material", "render.bounces"
# Returns some of a run's particles, or None if it has none.
ParticleSample = Callable[[], Particles | None]


def _accept(*_arguments: object) -> None:
    """Refuse nothing."""


Needs = Literal["particles", "volume", "mesh", "texture", "frame"]


class Method(NamedTuple):
    """A way to draw a frame. Each module of `methods` defines one, as `METHOD`.

    Attributes:
        draw: returns the picture of one view. The film adds blur, whitewater and the rest.
        needs: what it draws from, which is made before the method is timed. It is "frame" for a
            user's method, which computes what it needs itself.
        reads: prefixes of the scene keys that it reads. Keys that all methods read are left out.
        refracts: whether it shows the liquid by refraction alone, and so cannot draw smoke.
        traces_whitewater: whether it draws whitewater where that is reflected and refracted.
        has_gradients: whether `gradients` can replay its picture of a volume.
        check_machine: raises if this machine cannot run the method.
        check_run: raises if it cannot draw this run, before anything is simulated.
        version: raise it when the method's pictures change, and stored ones are drawn again.
    """

    draw: Callable[[RenderContext], RawImage]
    needs: Needs
    reads: tuple[str, ...] = ()
    refracts: bool = False
    traces_whitewater: bool = False
    has_gradients: bool = False
    check_machine: Callable[[], object] = _accept
    check_run: Callable[[Settings, ParticleSample], object] = _accept
    version: int = 1
