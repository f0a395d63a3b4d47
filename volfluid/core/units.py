"""Units of length, time, angle and speed, as people spell them in a header or a setting.

Case is ignored, so "MM" is a millimetre. Each function returns None for a unit that it does not
know.
"""

import math
import re
import unicodedata
from typing import NamedTuple

# The names that `input.unit` is stored under, with their lengths in metres.
LENGTHS = {
    "m": 1.0,
    "km": 1e3,
    "dm": 0.1,
    "cm": 0.01,
    "mm": 1e-3,
    "um": 1e-6,
    "nm": 1e-9,
    "angstrom": 1e-10,
    "pm": 1e-12,
    "in": 0.0254,
    "ft": 0.3048,
    "yd": 0.9144,
    "mi": 1609.344,
}
_TIMES = {
    "s": 1.0,
    "ms": 1e-3,
    "us": 1e-6,
    "ns": 1e-9,
    "ps": 1e-12,
    "fs": 1e-15,
    "min": 60.0,
    "h": 3600.0,
}
_ANGLES = {
    "deg": 1.0,
    "rad": math.degrees(1),
    "mrad": math.degrees(1e-3),
    "urad": math.degrees(1e-6),
    "rev": 360.0,
}
# Words and signs, and the symbols that they stand for. They are replaced in this order.
_SPELLINGS = {
    r"microns?": "um",
    r"kilo": "k",
    r"deci": "d",
    r"centi": "c",
    r"milli": "m",
    r"micro|μ": "u",
    r"nano": "n",
    r"pico": "p",
    r"femto": "f",
    r"met(er|re)s?": "m",
    r"[aå]ngstr[oö]ms?|å|\bang\b": "angstrom",
    r"inch(es)?": "in",
    r"f(oo|ee)t": "ft",
    r"yards?": "yd",
    r"miles?": "mi",
    r"sec(ond)?s?": "s",
    r"minutes?": "min",
    r"hours?|hr": "h",
    r"degrees?|°": "deg",
    r"radians?": "rad",
    r"revolutions?|turns?": "rev",
    r"\bmph\b": "mi/h",
    r"\bkph\b": "km/h",
    r"\bfps\b": "ft/s",
    r"\N{MINUS SIGN}": "-",
}
_LENGTH = "|".join(sorted(LENGTHS, key=len, reverse=True))
_TIME = "|".join(_TIMES)
_QUOTIENT = re.compile(rf"({_LENGTH}) ?(?:/|_|p|_?per_?) ?({_TIME})")  # "m/s", "m_s", "mps"
_PRODUCT = re.compile(rf"({_LENGTH})[ .*·]?({_TIME})(?:\^|\*\*)?[({{]?-1[)}}]?")  # "m s^-1"


class Speed(NamedTuple):
    """A unit of speed: so many metres in so many seconds."""

    metres: float
    seconds: float


def _symbols(unit: str) -> str:
    """Rewrite a unit in symbols, such as "Metres per second" as "m per s"."""
    text = unicodedata.normalize("NFKC", unit).casefold().strip(" .")
    for spelling, symbol in _SPELLINGS.items():
        text = re.sub(spelling, symbol, text)
    return text


def metres(unit: str) -> float | None:
    """Return how many metres a unit of length is."""
    return LENGTHS.get(_symbols(unit))


def seconds(unit: str) -> float | None:
    """Return how many seconds a unit of time is."""
    return _TIMES.get(_symbols(unit))


def degrees(unit: str) -> float | None:
    """Return how many degrees a unit of angle is."""
    return _ANGLES.get(_symbols(unit))


def speed(unit: str) -> Speed | None:
    """Return a unit of speed as its length and its time."""
    text = _symbols(unit)
    match = _QUOTIENT.fullmatch(text) or _PRODUCT.fullmatch(text)
    if match is None:
        return None
    length, time = match.groups()
    return Speed(LENGTHS[length], _TIMES[time])


def measure(unit: str) -> float | None:
    """Return a unit of any kind in metres, seconds, degrees or metres per second."""
    as_speed = speed(unit)
    if as_speed is not None:
        return as_speed.metres / as_speed.seconds
    return metres(unit) or seconds(unit) or degrees(unit)


def quantity_of(unit: str) -> str | None:
    """Return what a unit measures: "length", "time", "angle" or "speed"."""
    readers = {"length": metres, "time": seconds, "angle": degrees, "speed": speed}
    return next((quantity for quantity, read in readers.items() if read(unit)), None)


def length_name(length: float) -> str | float:
    """Return the name of the unit that is this many metres long, or else the number itself."""
    for name, known in LENGTHS.items():
        if math.isclose(length, known, rel_tol=1e-6):  # a file may hold it as a float32
            return name
    return length


def length_of(name: str | float) -> float:
    """Return the metres that a result of `length_name` stands for."""
    return LENGTHS[name] if isinstance(name, str) else name
