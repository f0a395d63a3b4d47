"""Messages that name an option, and leave its spelling to whoever shows them.

    raise InputError("the picture is too large; lower " + option("size"))

Python shows "lower size", and the command shows "lower --size". A `Message` keeps its options
through `+`, `join`, logging and pickling. An f-string makes it plain text, as Python shows it.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

_OWN_FLAGS = {"output": "-o", "input.up": "--up"}  # any other follows from its name


class Option(NamedTuple):
    """An argument of a function or a key of the scene, as a message names it."""

    name: str
    value: object = None  # None names the option alone
    is_scene_key: bool = False


def _as_python(option: Option) -> str:
    if option.value is None:
        return option.name
    if option.is_scene_key:
        return f"{option.name}={option.value}"
    return f"{option.name}={option.value!r}"


def _as_flag(option: Option) -> str:
    if option.is_scene_key and option.name not in _OWN_FLAGS:
        return f"--set {option.name}={option.value}"

    flag = _OWN_FLAGS.get(option.name, "--" + option.name.replace("_", "-"))
    if option.value is None:
        return flag
    if isinstance(option.value, tuple):  # a size
        return f"{flag} {'x'.join(map(str, option.value))}"
    return f"{flag} {option.value}"


def _worded(parts: Iterable[str | Option], spell: Callable[[Option], str]) -> str:
    return "".join(spell(part) if isinstance(part, Option) else part for part in parts)


class Message(str):
    """Text with options in it. As a string, it names them as a Python program does."""

    __slots__ = ("parts",)
    parts: tuple[str | Option, ...]

    def __new__(cls, *pieces: str | Option) -> Self:
        parts: list[str | Option] = []
        for piece in pieces:
            parts += piece.parts if isinstance(piece, Message) else [piece]

        message = super().__new__(cls, _worded(parts, _as_python))
        message.parts = tuple(parts)
        return message

    def join(self, texts: Iterable[str], /) -> "Message":
        pieces = [piece for text in texts for piece in (self, text)]
        return Message(*pieces[1:])

    def __add__(self, text: str, /) -> "Message":
        return Message(self, text)

    def __radd__(self, text: str, /) -> "Message":
        return Message(text, self)

    def __reduce__(self) -> tuple[type["Message"], tuple[str | Option, ...]]:
        return Message, self.parts


def option(name: str, value: object = None) -> Message:
    """Name an argument, with or without a value. The command writes `--name value`."""
    return Message(Option(name, value))


def setting(key: str, value: object) -> Message:
    """Name a scene key with a value for it. The command writes `--set key=value`."""
    return Message(Option(key, value, is_scene_key=True))


def with_flags(text: str) -> str:
    """Return a message as the command and the viewer show it, with its options as flags."""
    return _worded(Message(text).parts, _as_flag)
