"""The errors that volfluid raises on purpose, and the logger for its notices."""

import difflib
import logging
from collections.abc import Iterable

from volfluid.core.options import Message

log = logging.getLogger("volfluid")


class VolfluidError(Exception):
    """A failure whose message names the cause and the cure. The command exits with 1."""

    def __init__(self, message: str) -> None:
        super().__init__(message)  # torch's DataLoader passes it by this name, for a worker's error

    @property
    def message(self) -> Message:
        """The text, with the options that it names. Add to this where an error is raised anew."""
        return Message(self.args[0])


class InputError(VolfluidError, ValueError):
    """A file, a setting or an argument is wrong. The command exits with 2."""


class OverrideError(InputError):
    """An override is wrong. Whoever took it from the user may say by which option or argument."""

    @property
    def problem(self) -> Message:
        """The key, what is wrong with it, and the cure."""
        return super().message

    @property
    def message(self) -> Message:
        return "overrides: " + self.problem

    def __str__(self) -> str:
        return str(self.message)


class GpuError(VolfluidError):
    """The GPU cannot be used, or has run out of memory."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the cure for a mistyped `word`: the nearest choice, or else all of them."""
    known = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), known, n=1)
    if nearest:
        return f"did you mean '{known[nearest[0]]}'?"
    return f"choose from {', '.join(known.values())}"


def notice_no_effect(keys: list[str], reason: str) -> None:
    """Say that nothing reads these scene keys, if there are any."""
    if keys:
        verb = "has" if len(keys) == 1 else "have"
        log.warning(f"{', '.join(keys)} {verb} no effect: " + reason)
