"""The names of columns and arrays, which may carry a unit, as in "Pos.x [mm]"."""

import re
from collections.abc import Iterable

from volfluid.core.units import metres

UNIT = re.compile(r"\s*[\[(]\s*((?:[^\W\d_]|°)[^\])]*)[\])]")
# "Units: mm" or "positions in mm", but not "tank length in mm" or "velocity units: cm/s".
_TITLE_UNIT = re.compile(
    r"(?:^|[^\w\s])\s*(?:(?:all|file|particle|length|position|coordinate)\s)?"
    r"(?:units?[\s:=,;\"]++(?:are |in (?=\w))?+"
    r"|(?:positions?|coordinates|lengths|dimensions)(?: are)?(?: in |\s*[\[(]))"
    r"([^\W\d_]++)(?! ?/)",
    re.I,
)


def plain(name: str) -> str:
    """Return a name without its unit, case and punctuation: "Pos.x [m]" gives "posx"."""
    return re.sub(r"[\W_]", "", UNIT.sub("", name)).lower()


def unit_in(name: str) -> str | None:
    """Return what a name has in its last brackets."""
    units = UNIT.findall(name)
    return units[-1].strip() if units else None


def length_unit_in(titles: Iterable[str]) -> str | None:
    """Return the unit of length that a title or a comment gives for a whole file."""
    stated = (unit for title in titles for unit in _TITLE_UNIT.findall(title))
    return next(filter(metres, stated), None)


def first_named(names: Iterable[str], usual: Iterable[str]) -> str | None:
    """Return the name that spells the earliest of the `usual` plain names."""
    known = {plain(name): name for name in names}
    return next((known[name] for name in usual if name in known), None)
