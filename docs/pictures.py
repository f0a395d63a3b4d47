"""Render the gallery by its own commands, and the README's clip. Name some to render only those.

The runs stay in build/pictures, so a second call simulates nothing.
"""

import contextlib
import re
import shlex
import sys
import tempfile
from pathlib import Path

import PIL.Image

from volfluid.cli.main import app

IMAGES = Path(__file__).resolve().with_name("images")
RUNS = IMAGES.parents[1] / "build/pictures"
_FIRST, _PERIOD, _BLENDED = 100, 54, 5  # the clip's frames of `breaker`


def gallery() -> dict[str, list[str]]:
    """Return each picture's name, and the words of its command."""
    text = IMAGES.with_name("gallery.md").read_text(encoding="utf-8")
    rows = re.findall(r"\(images/(\w+)\.jpg\) `volfluid ([^`]+)`", text)
    return {name: shlex.split(command) for name, command in rows}


def _rendered(words: list[str], size: str) -> list[PIL.Image.Image]:
    options, folder = dict(zip(words[2::2], words[3::2], strict=True)), RUNS / words[1]
    app([*words, "--size", size, "-o", str(folder)], standalone_mode=False)
    numbers = range(*map(int, options["--frames"].split(":")))
    files = (folder / f"frames/{options['--methods']}/frame_{n:04d}.png" for n in numbers)
    return [PIL.Image.open(file).convert("RGB") for file in files]


def _clip() -> None:
    """Write one period of the tank's motion. Its start is blended with what follows its end."""
    frames = f"{_FIRST}:{_FIRST + _PERIOD + _BLENDED}"
    found = _rendered(["render", "breaker", "--methods", "raymarch", "--frames", frames], "768x432")
    for i in range(_BLENDED):
        found[i] = PIL.Image.blend(found[_PERIOD + i], found[i], (i + 1) / (_BLENDED + 1))
    others = found[1:_PERIOD]
    found[0].save(
        IMAGES / "clip.webp", append_images=others, save_all=True, duration=33, quality=55, method=6
    )


def _rollouts() -> None:
    """Draw the figure of comparing.md, from its example at a finer spacing and a larger size."""
    text = IMAGES.with_name("comparing.md").read_text(encoding="utf-8")
    code = text.split("```python\n")[1].split("```")[0]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(code.replace('spacing": 0.05', 'spacing": 0.025').replace("160, 90", "480, 270"), {})
        figure = "figure", "rollouts", "--frame", "3", "--zoom", "270,135,144,96", "-o", "a.png"
        app(figure, standalone_mode=False)
        PIL.Image.open("a.png").convert("RGB").reduce(2).save(IMAGES / "rollouts.jpg", quality=82)


def main(wanted: list[str]) -> None:
    for name, words in gallery().items():
        if not wanted or name in wanted:
            _rendered(words, "960x540")[0].save(IMAGES / f"{name}.jpg", quality=82, optimize=True)
    for name, draw in (("clip", _clip), ("rollouts", _rollouts)):
        if not wanted or name in wanted:
            draw()


if __name__ == "__main__":
    main(sys.argv[1:])
