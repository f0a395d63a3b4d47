"""Tell a user whose scene is large for DFSPH what the FLIP solver would save."""

from volfluid.core.errors import log
from volfluid.core.options import setting
from volfluid.solvers.liquid.limits import greatest_volume
from volfluid.solvers.model import Model
from volfluid.solvers.sph.viscosity import is_thick

_LARGE = 100_000  # particles. DFSPH then takes about half a minute for a second, on two cores
# On the CPU, the FLIP solver was this many times as fast on a dam break of that size. Its lead is
# taken to grow as the liquid's depth in particles, with which DFSPH needs more iterations.
_SPEED_UP = 19


def notice_faster_solver(model: Model, first_count: int) -> None:
    """Name the FLIP solver if it suits a scene, which starts with so many particles.

    SPH stays the better one for drops and for threads of thick liquid, and only it runs in torch.
    """
    settings = model.settings
    fluid = settings.fluid
    if fluid.solver != "dfsph" or model.backend != "compiled":
        return
    count = greatest_volume(settings, first_count * fluid.spacing**3) / fluid.spacing**3
    if count < _LARGE or fluid.surface_tension or is_thick(model):
        return

    speed_up = float(f"{_SPEED_UP * (count / _LARGE) ** (1 / 3):.1g}")
    where = "" if model.device.type == "cpu" else " on a CPU"
    log.warning(
        f"about {float(f'{count:.2g}'):,.0f} particles are many for dfsph; "
        + setting("fluid.solver", "flip")
        + f" simulates a dam break of that size about {speed_up:.0f} times as fast{where}, in a "
        "third of the memory, and shows less of what is only a few spacings wide"
    )
