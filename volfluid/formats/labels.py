"""The names of columns and arrays, which may carry a unit, as in "Pos.x [mm]"."""

import re
from collections.abc import Iterable

from volfluid.core.units import measure

# The "[i]" of "Velocity[i] (m/s)" names a component, and is no unit.
UNIT = re.compile(r"\s*(?!(?<=\w)\[[ijkxyzXYZ]\])[\[(]\s*((?:[^\W\d_]|°)[^\])]*)[\])]")


def plain(name: str) -> str:
    """Return a name without its unit, case and punctuation: "Pos.x [m]" gives "posx"."""
    return re.sub(r"[\W_]", "", UNIT.sub("", name)).lower()


def unit_in(name: str) -> str | None:
    """Return what a name has in its last brackets, without the "in" of "(in mm)"."""
    if not (units := UNIT.findall(name)):
        return None
    unit: str = units[-1].strip()
    bare = re.sub(r"(?i)^in[ ·]+", "", unit)
    return bare if measure(bare) else unit


def first_named(names: Iterable[str], usual: Iterable[str]) -> str | None:
    """Return the name that spells the earliest of the `usual` plain names."""
    known = {plain(name): name for name in names}
    return next((known[name] for name in usual if name in known), None)
