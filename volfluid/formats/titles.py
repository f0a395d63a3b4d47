"""The units and the upward axis that a title or a comment gives for a whole file.

A unit that is wrongly applied is worse than one that is missed. So a line is split into clauses,
and a clause counts only if it states a unit and says nothing else.
"""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from volfluid.core.errors import InputError
from volfluid.core.units import Speed, degrees, metres, quantity_of, seconds, speed

# The words for each quantity. A statement about "any" gives the unit of whichever it measures.
_SUBJECTS = {
    "length": r"positions?|coordinates?|lengths?|dimensions|(?:[xyz] ?){1,3}",
    "speed": r"velocit(?:y|ies)|speeds?|(?:v[xyz] ?){1,3}",
    "time": r"times?|t",
    "angle": r"angles?|rotations?|(?:r[xyz] ?){1,3}",
    "any": r"values|data|units?",
}
_SUBJECT = rf"(?:(?:all|file|particle) )*(?P<subject>{'|'.join(_SUBJECTS.values())})(?: ?units?)?"
_VERB = r"(?: is| are)?(?: given| measured| expressed)?"
_STATEMENTS = [
    re.compile(pattern)
    for pattern in (
        rf"{_SUBJECT}{_VERB}(?: in | ?[:=] ?| (?!in$))(?P<unit>.+)",  # "positions are in mm"
        rf"{_SUBJECT}{_VERB} ?[\[(](?P<unit>.+)[\])]",  # "positions [mm]"
        rf"(?P<unit>.+?)(?: for | ?\(){_SUBJECT}\)?",  # "mm for positions", "mm (positions)"
        r"this file uses (?P<unit>\w+) as (?P<subject>units)(?: for [\w-]* ?coordinates)?",  # Rhino
    )
]
# "up axis: z"
_UP = re.compile(r"(?:file )?up(?: ?axis)? ?[:= ] ?\+?([yz])")
# The opening of a list such as "units: mm, ms, kg".
_LIST = re.compile(r"(?:(?:all|file|particle) )?units?(?: are)?(?: ?[:=] ?| (?:in (?=\w))?)")
# A clause that starts so is about the whole file, even after another topic. "unit: mm" is not, as
# "diameter, unit: mm" shows.
_ABOUT_FILE = re.compile(
    r"(?!.*dimensions)(?:all|file|particle|positions|coordinates|velocities)\b"
)
# Clauses that do not change a line's topic: the "x" of "x, y, z in mm", a maker, or a time.
_NEUTRAL = re.compile(
    rf"{_SUBJECT}|(?:file )?(?:exported|created|generated|written) (?:by|from) .*"
    r"|(?:t|time|step|frame|run)[ :=]+\d.*"
)
_HAS_OWN_UNIT = re.compile(r" in \S+$|[\])]$")  # as "d in um" and "density (kg/m3)" do
_SCALED = re.compile(r"(\d[\d.]*(?:e[-+]?\d+)?) ?(\D.*)")  # "0.1 mm"
_NUMBER = re.compile(r"[-+]?[\d.]+(?:e[-+]?\d+)?")
_SYSTEMS = {"si": "m s", "mks": "m s", "cgs": "cm s", "mmgs": "mm s"}
_UNUSED = {"g", "kg", "t", "lb", "k", "n", "pa"}  # units that may be listed with the others

_Value = TypeVar("_Value")
_Stated = dict[str, Any]  # by the fields of `Units`


class Units(NamedTuple):
    """Each field is None where the file says nothing."""

    length: float | None = None  # in metres
    speed: Speed | None = None
    time: float | None = None  # in seconds
    angle: float | None = None  # in degrees
    up: str | None = None  # "y" or "z"


def _agree(one: Any, other: Any) -> bool:
    """Tell whether two values of a field of `Units` can both hold."""
    if one is None or other is None or one == other:
        return True
    if isinstance(one, Speed):
        return math.isclose(one.metres / one.seconds, other.metres / other.seconds, rel_tol=1e-6)
    return not isinstance(one, str) and math.isclose(one, other, rel_tol=1e-6)


def _two(quantity: str) -> str:
    return "two upward axes" if quantity == "up" else f"two units of {quantity}"


def own_or_stated(quantity: str, own: _Value | None, stated: _Value | None) -> _Value | None:
    """Return the unit that a column has in its name, or else that of the whole file."""
    if not _agree(own, stated):
        raise InputError(
            f"states {_two(quantity)}, one for the whole file and one for a column or an array; "
            "correct or remove one"
        )
    return own or stated


def _measured(unit: str, factor: float = 1.0) -> _Stated:
    """Return a unit's value, by the quantity that it measures."""
    if found := speed(unit):
        return {"speed": Speed(factor * found.metres, found.seconds)}
    value = metres(unit) or seconds(unit) or degrees(unit)
    return {str(quantity_of(unit)): factor * value} if value else {}


def _listed(text: str) -> _Stated:
    """Read a unit, a multiple such as "0.1 mm", a system such as "cgs", or a list of units."""
    if scaled := _SCALED.fullmatch(text):
        is_factor = scaled[1].count(".") < 2 and 0 < float(scaled[1]) < math.inf
        return _measured(scaled[2], float(scaled[1])) if is_factor else {}
    if found := _measured(text):
        return found
    words = re.findall(r"[^ \[\]()]+", _SYSTEMS.get(text, text))
    listed = [_measured(word) for word in words if word not in _UNUSED]
    stated = {quantity: value for one in listed for quantity, value in one.items()}
    return stated if all(one and one.items() <= stated.items() for one in listed) else {}


def _statement(clause: str) -> _Stated:
    """Read a clause such as "positions in mm". Without the word "unit", "40 cm" is a size."""
    if up := _UP.fullmatch(clause):
        return {"up": up[1]}
    for found in filter(None, (pattern.fullmatch(clause) for pattern in _STATEMENTS)):
        if _SCALED.fullmatch(found["unit"]) and "unit" not in clause:
            continue
        stated = _listed(found["unit"])
        about = next(q for q, words in _SUBJECTS.items() if re.fullmatch(words, found["subject"]))
        if stated and about == "any":
            return stated
        if about in stated:
            return {about: stated[about]}
    return {}


def _sentences(line: str) -> list[list[str]]:
    """Return the clauses of each of a line's sentences, in plain lower-case words."""
    text = " ".join(re.sub(r"[\"']|^[\s#%/!*]+", "", line).casefold().split())
    text = re.sub(r"(?<=[a-z])_(?=unit|axis)", " ", text)
    text = re.sub(r"(units?) ?[,;] ?", r"\1: ", text)  # a spreadsheet's two cells
    sentences = re.split(r";(?! ?[-+.\d])|\.(?: |$)", text)
    clauses = (map(str.strip, re.split(r"[,;|]| and ", sentence)) for sentence in sentences)
    return [list(filter(None, sentence)) for sentence in clauses]


def _statements(line: str) -> Iterator[_Stated]:
    """Yield what a line states of the file, and nothing that it states of something else."""
    has_other_topic = False
    has_stated = False
    in_list = False  # after "Units:", where a unit needs no subject
    for clauses in _sentences(line):
        for clause, following in itertools.pairwise([*clauses, ""]):
            is_of_file = not has_other_topic or _ABOUT_FILE.match(clause) is not None
            opening = _LIST.match(clause)
            item = clause[opening.end() :] if opening else clause
            stated = _statement(clause) or _statement(item)
            if in_list and not stated and not clause[0].isdigit():
                stated = _listed(clause)
            if stated and is_of_file and not _NUMBER.fullmatch(following):
                has_stated = True
                yield stated
            elif has_stated and (in_list or _HAS_OWN_UNIT.search(clause)):
                continue
            elif item not in _UNUSED and not _NEUTRAL.fullmatch(clause):
                has_other_topic = True
                in_list = False
                if ":" in clause and not has_stated:  # "Tank: ..." rules the whole sentence
                    break
            in_list = in_list or (opening is not None and not has_other_topic)


def units_in(titles: Iterable[str]) -> Units:
    """Return what some lines state of the whole file. They must not contradict each other."""
    units: _Stated = {}
    sources: dict[str, str] = {}
    for line in titles:
        for stated in _statements(line):
            for quantity, value in stated.items():
                source = sources.setdefault(quantity, line)
                if not _agree(units.setdefault(quantity, value), value):
                    lines = " and ".join(repr(one.strip()) for one in dict.fromkeys([source, line]))
                    raise InputError(f"states {_two(quantity)}, in {lines}; correct or remove one")
    # A system of units, such as "mm, ms, kg", also gives that of speed.
    is_system = "length" in sources and sources["length"] == sources.get("time")
    if is_system and units["time"] != 1 and re.match(r"\W*units", sources["time"], re.I):
        units.setdefault("speed", Speed(units["length"], units["time"]))
    return Units(**units)


def titles_for(unit: str | float, up: str) -> list[str]:
    """Return what `units_in` reads as this unit, or length in metres, and this upward axis.

    Metres and y are left out, since they may only have been assumed.
    """
    titles = []
    if unit != "m":
        titles.append(f"Units: {unit}" if isinstance(unit, str) else f"Units: {unit!r} m")
    if up != "y":
        titles.append(f"Up axis: {up}")
    return titles
