"""The names of columns and arrays, which may carry a unit, as in "Pos.x [mm]"."""

import re
from collections.abc import Iterable

from volfluid.core.units import measure

# The "[i]" of "Velocity[i] (m/s)" names a component, and is no unit.
UNIT = re.compile(r"\s*(?!(?<=\w)\[[ijkxyzXYZ]\])[\[(]\s*((?:[^\W\d_]|°)[^\])]*)[\])]")


def plain_name(name: str) -> str:
    """Return a name without its unit, case and punctuation: "Pos.x [m]" gives "posx"."""
    return re.sub(r"[\W_]", "", UNIT.sub("", name)).lower()


def unit_in(name: str) -> str | None:
    """Return what a name has in its last brackets, without the "in" of "(in mm)"."""
    bracketed = UNIT.findall(name)
    if not bracketed:
        return None
    unit: str = bracketed[-1].strip()
    without_in = re.sub(r"(?i)^in[ ·]+", "", unit)
    return without_in if measure(without_in) else unit


def first_named(names: Iterable[str], usual: Iterable[str]) -> str | None:
    """Return the one of `names` whose plain name comes first in `usual`, if there is one."""
    spelled = {plain_name(name): name for name in names}
    return next((spelled[name] for name in usual if name in spelled), None)
