"""Render the gallery's pictures. Name some to render only those."""

import contextlib
import sys
import tempfile
from pathlib import Path

import PIL.Image

import volfluid as vf
from benchmarks.data import MissingData, data_file
from volfluid.cli.main import app

IMAGES = Path(__file__).resolve().with_name("images")
SKY = "sky/venice_sunset_1k.hdr"


def _view(position: list[float], look_at: list[float], fov: float = 35) -> dict[str, object]:
    return {"camera": {"position": position, "look_at": look_at, "fov": fov}}


# For each scene its pictures: the name, the frame, the method and what is changed.
PICTURES = {
    "dam_break": [
        ("splash", 33, "raymarch", _view([1.35, 0.85, 1.75], [0.85, 0.17, 0.3])),
        ("surface", 18, "surface", {}),
        (
            "milk",
            14,
            "raymarch",
            _view([1.45, 0.7, 1.45], [1.1, 0.17, 0.3]) | {"material.preset": "milk"},
        ),
        (
            "sky",
            45,
            "raymarch",
            _view([0.3, 0.55, 1.75], [0.85, 0.15, 0.3], 40) | {"environment.sun": None},
        ),
    ],
    "pool": [
        ("pool", 90, "raymarch", {}),
        ("under_water", 22, "raymarch", _view([0.55, 0.06, 0.76], [0.6, 0.2, 0.3], 80)),
        ("murky", 22, "raymarch", {"material.preset": "murky", "tank.material": "glass"}),
    ],
    "drop": [("close_up", 20, "raymarch", _view([0.7, 0.48, 1.05], [0.45, 0.15, 0.45]))],
    "double_dam_break": [("double_dam_break", 66, "raymarch", {})],
    "wave_tank": [("wave_tank", 100, "raymarch", {})],
    "fountain": [("fountain", 60, "raymarch", {})],
    "wine": [("wine", 50, "raymarch", {})],
    "chocolate": [("chocolate", 44, "raymarch", {})],
    "honey": [("honey", 45, "raymarch", {})],
    "latte": [("latte_poured", 11, "raymarch", {}), ("latte", 54, "raymarch", {})],
    "sloshing": [("sloshing", 128, "raymarch", {})],
    "weir": [("weir", 75, "raymarch", {})],
    "smoke_plume": [("smoke_plume", 105, "scatter", {})],
    "ink_2d": [("ink_2d", 220, "texture", {})],
    "dissolve": [("dissolve", 35, "raymarch", {})],
    "melt": [("melt", 42, "raymarch", {})],
}


def _rollouts() -> None:
    """Draw the figure of comparing.md, from its example at a finer spacing and a larger size."""
    text = IMAGES.with_name("comparing.md").read_text(encoding="utf-8")
    code = text.split("```python\n")[1].split("```")[0]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(code.replace('spacing": 0.05', 'spacing": 0.025').replace("160, 90", "480, 270"), {})
        figure = "figure", "rollouts", "--frame", "3", "--zoom", "240,105,144,96", "-o", "a.png"
        app(figure, standalone_mode=False)
        PIL.Image.open("a.png").convert("RGB").reduce(2).save(IMAGES / "rollouts.jpg", quality=90)


def main(wanted: list[str]) -> None:
    if not wanted or "rollouts" in wanted:
        _rollouts()
    for scene, pictures in PICTURES.items():
        left = [picture for picture in pictures if not wanted or picture[0] in wanted]
        for frame in vf.simulate(scene) if left else ():
            own = frame.scene
            for name, _, method, keys in (
                picture for picture in left if picture[1] == frame.number
            ):
                try:
                    sky = {"environment.sky": str(data_file(SKY))} if name == "sky" else {}
                except MissingData as reason:
                    print(f"{name}: skipped, since it {reason}")
                    continue
                frame.scene = vf.load_scene(own, keys | sky)
                image = vf.render(
                    frame, method, size=(720, 720) if method == "texture" else (1280, 720)
                )
                PIL.Image.fromarray(image.srgb()).save(IMAGES / f"{name}.jpg", quality=88)
            if frame.number == max(picture[1] for picture in left):
                break


if __name__ == "__main__":
    main(sys.argv[1:])
