"""Tell the liquid among the named groups of a file, or among the sequences of a folder."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from volfluid.formats.particles.cloud import Malformed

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
    every = [f"'{name}'" for name in names]
    return ", ".join(every[:12]) + ", ..." * (len(every) > 12)


def is_liquid(name: str) -> bool:
    """Tell whether a name says so. In a path such as "tank/water", the last telling part counts."""
    return _verdict(name) is True


def _verdict(name: str) -> bool | None:
    for part in reversed(name.lower().split("/")):
        if _OTHER.search(part) or _LIQUID.search(part):
            return not _OTHER.search(part)
    return None


def _matches(name: str, wanted: str) -> bool:
    name, wanted = name.lower().strip("/"), wanted.lower().strip("/")
    parts = name.split("/")
    if wanted.isdecimal():
        return any(part.isdecimal() and int(part) == int(wanted) for part in parts)
    return f"/{wanted}/" in f"/{name}/" or any(
        fnmatch.fnmatchcase(n, wanted) for n in (name, *parts)
    )


def choose_groups(
    names: Iterable[str], wanted: Sequence[str], kinship: Kinship
) -> tuple[list[str], str | None]:
    """Return the groups that `input.group` names or else the liquid, and what to say of it."""
    every = list(dict.fromkeys(names))
    if wanted:
        if unknown := [one for one in wanted if not any(_matches(n, one) for n in every)]:
            raise Malformed(
                f"has no group '{unknown[0]}'; set input.group to one of {listed(every)}"
            )
        return [name for name in every if any(_matches(name, one) for one in wanted)], None
    if len(every) < 2:
        is_other = every and _verdict(every[0]) is False
        return (
            every,
            f"its only group is '{every[0]}', and is taken as liquid" if is_other else None,
        )
    liquid = list(filter(is_liquid, every))
    chosen = liquid or [name for name in every if _verdict(name) is None] or every
    are_alike = len({_DIGITS.sub("", name) for name in chosen}) == 1
    is_clear = {"parts": True, "pieces": liquid or are_alike, "bodies": liquid, "runs": False}
    if len(chosen) > 1 and not is_clear[kinship]:
        raise Malformed(
            f"holds {len(every)} groups of particles: {listed(every)}; choose with "
            f"--set input.group=NAME"
        )
    others = [name for name in every if name not in chosen]
    if not others and (liquid or are_alike):
        return chosen, None
    said = f"taking {listed(chosen)} as the liquid" + f", and not {listed(others)}" * bool(others)
    return chosen, f"{said}; --set input.group=NAME chooses"
