"""Tell the liquid among the named groups of a file, or among the sequences of a folder."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from volfluid.core.options import setting
from volfluid.formats.checks import MalformedFile

_LIQUID = re.compile(r"fluid|liquid|water|(?<![a-z])oil")
_OTHER = re.compile(
    r"wall|bound|solid|rigid|obstacle|tank|floor|struct|ghost|dummy|white_?water|spray|foam|bubble"
    r"|(?<![a-z])(air|gas|rb)(?![a-z])"
)
_DIGITS = re.compile(r"\d+")
# What several groups are taken for, where no name tells the liquid:
# - "parts" of one dataset;
# - "pieces" of one if their names differ only in digits;
# - "bodies" of one instant, of which any number can be liquid;
# - "runs", of which only one can be meant.
Kinship = Literal["parts", "pieces", "bodies", "runs"]


def listed(names: Iterable[str]) -> str:
    """Return the first dozen of some names in quotes, for a message."""
    quoted = [f"'{name}'" for name in names]
    if len(quoted) > 12:
        quoted = [*quoted[:12], "..."]
    return ", ".join(quoted)


def is_liquid(name: str) -> bool:
    """Tell whether a name says so. In a path such as "tank/water", the last telling part counts."""
    return _verdict(name) is True


def _verdict(name: str) -> bool | None:
    """Return True for the name of a liquid, False for that of something else, and else None."""
    for part in reversed(name.lower().split("/")):
        if _OTHER.search(part):
            return False
        if _LIQUID.search(part):
            return True
    return None


def _matches(name: str, wanted: str) -> bool:
    """Tell whether a group's path has the `wanted` number, parts or wildcard pattern."""
    name = name.lower().strip("/")
    wanted = wanted.lower().strip("/")
    parts = name.split("/")
    if wanted.isdecimal():
        return any(part.isdecimal() and int(part) == int(wanted) for part in parts)
    if f"/{wanted}/" in f"/{name}/":
        return True
    return any(fnmatch.fnmatchcase(text, wanted) for text in (name, *parts))


def _wanted_groups(names: list[str], wanted: Sequence[str]) -> list[str]:
    for one in wanted:
        if not any(_matches(name, one) for name in names):
            raise MalformedFile(f"has no group '{one}'; set input.group to one of {listed(names)}")
    return [name for name in names if any(_matches(name, one) for one in wanted)]


def _likely_groups(names: list[str], kinship: Kinship) -> tuple[list[str], str | None]:
    """Guess the liquid among two groups or more, or refuse if that would be a gamble."""
    liquid = [name for name in names if is_liquid(name)]
    untold = [name for name in names if _verdict(name) is None]
    chosen = liquid or untold or names
    differ_in_digits = len({_DIGITS.sub("", name) for name in chosen}) == 1
    may_be_merged = {
        "parts": True,
        "pieces": bool(liquid) or differ_in_digits,
        "bodies": bool(liquid),
        "runs": False,
    }
    if len(chosen) > 1 and not may_be_merged[kinship]:
        raise MalformedFile(
            f"holds {len(names)} groups of particles: {listed(names)}; choose with "
            + setting("input.group", "NAME")
        )

    others = [name for name in names if name not in chosen]
    if not others and (liquid or differ_in_digits):
        return chosen, None
    notice = f"taking {listed(chosen)} as the liquid"
    if others:
        notice += f", and not {listed(others)}"
    return chosen, f"{notice}; " + setting("input.group", "NAME") + " chooses"


def choose_groups(
    names: Iterable[str], wanted: Sequence[str], kinship: Kinship
) -> tuple[list[str], str | None]:
    """Return the groups that `input.group` names or else the liquid, and any notice to give."""
    distinct = list(dict.fromkeys(names))
    if wanted:
        return _wanted_groups(distinct, wanted), None
    if len(distinct) > 1:
        return _likely_groups(distinct, kinship)
    if distinct and _verdict(distinct[0]) is False:
        return distinct, f"its only group is '{distinct[0]}', and is taken as liquid"
    return distinct, None
