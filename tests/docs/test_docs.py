"""The examples in the docs run, and the public surface stays as it was released."""

import inspect
import re
import shlex
from pathlib import Path

import pytest
import trimesh
import typer

import volfluid as vf
from docs import scene_keys
from tests.shapes import block
from volfluid.cli.main import app
from volfluid.formats.writers.vtk import write_points
from volfluid.pytest_plugin import volfluid_golden
from volfluid.renderers.api import registry as methods

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
COMMANDS = typer.main.get_command(app).commands
SHRINK = {"--frames": "2", "--size": "64x36", "--set": "fluid.spacing=0.07"}


def options(name):
    return [
        option
        for parameter in COMMANDS[name].params
        for option in parameter.opts
        if option.startswith("-")
    ]


def check_golden_example(test, request, monkeypatch):
    """Use a page's test as a user would. It needs references, and then notices a wrong index."""

    def run():
        test(volfluid_golden.__wrapped__(request))

    def render_wrongly(frame, method="raymarch", render=vf.render, **options):
        return render(frame, f"{method}:material.ior=1.5", **options)

    with pytest.raises(AssertionError, match="is missing"):
        run()
    with monkeypatch.context() as patch:
        patch.setenv("VOLFLUID_UPDATE_REFERENCES", "1")
        run()
    run()
    with monkeypatch.context() as patch:
        patch.setattr(vf, "render", render_wrongly)
        with pytest.raises(AssertionError, match="the renders differ"):
            run()


@pytest.mark.usefixtures("egl")
@pytest.mark.parametrize("name", sorted(PAGES))
@pytest.mark.slow
def test_examples_run_and_links_lead_somewhere(name, command, tmp_path, monkeypatch, request):
    monkeypatch.setattr(request.node, "path", tmp_path / "test_example.py")
    for number in (1, 2):
        write_points(
            tmp_path / f"my_run/fluid_{number}.vtk", block(6, 5, 6, spacing=0.07), {}, number
        )
        (tmp_path / "bodies").mkdir(exist_ok=True)
        trimesh.creation.box([0.1 * number] * 3).export(tmp_path / f"bodies/paddle_{number}.obj")
    text = PAGES[name].read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (PAGES[name].parent / link).exists(), link
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        if language == "toml":
            (tmp_path / "example.toml").write_text(code)
            vf.load_scene(tmp_path / "example.toml")
        elif language == "python":
            exec(code, names := {})
            for test in (value for key, value in names.items() if key.startswith("test_")):
                check_golden_example(test, request, monkeypatch)
        for line in (
            re.findall(r"^volfluid (.*)", code.replace("\\\n", ""), re.M)
            if language == "sh"
            else ()
        ):
            words = shlex.split(line, comments=True)
            if words[0] == "view" or "--workers" in words:  # which have tests of their own
                assert {word for word in words if word.startswith("--")} <= set(options(words[0]))
                continue
            known = [] if words[0] == "metrics" else options(words[0])  # its run is small already
            small = [part for pair in SHRINK.items() if pair[0] in known for part in pair]
            status, _, err = command(*words, *small)
            assert status == 0, f"{line}\n{err}"


@pytest.mark.parametrize("name", sorted(PAGES))
def test_the_code_that_a_page_names_exists(name):
    text = PAGES[name].read_text(encoding="utf-8")
    for thing, file in re.findall(r"(?:`([\w.]+)` (?:in|of)\s)?`(\w+/[\w/]+\.py)`", text):
        path = ROOT / file if (ROOT / file).exists() else ROOT / "volfluid" / file
        assert re.search(rf"\b{thing.split('.')[-1]}\b", path.read_text(encoding="utf-8")), thing


def test_the_reference_of_keys_matches_the_schema():
    assert scene_keys.PAGE.read_text(encoding="utf-8") == scene_keys.reference()
    assert all(field.description for _, field in scene_keys.keys(vf.Scene))


SURFACE = Path(__file__).with_name("surface.txt")
MANUAL = "\n".join(
    path.read_text(encoding="utf-8")
    for name, path in PAGES.items()
    if name not in ("architecture.md", "CONTRIBUTING.md", "CHANGELOG.md")
)
CODE = " ".join(code for _, code in re.findall(r"(`+)(.+?)\1", MANUAL, re.S))
# The manual shows what these hold, and not how to make one.
RESULTS = "Image", "ImageMetrics", "MeshMetrics", "ParticleMetrics", "Scene", "Volume"


def instances():
    """Return an object of each public class that has members of its own."""
    particles = vf.Particles(block(4, 4, 4), spacing=0.02)
    frame = vf.Frame(particles)
    image = vf.render(frame, size=(16, 12))
    scene = vf.load_scene("drop", {"fluid.spacing": 0.05})
    return [
        vf.Camera((1, 1, 1), (0, 0, 0)),
        frame,
        image,
        vf.image_metrics(image, image),
        vf.mesh_metrics(frame.mesh),
        vf.particle_metrics(particles, particles),
        particles,
        vf.Sequence([particles]),
        vf.Simulation(scene),
        frame.volume,
    ]


def surface():
    for name in [*vf.__all__, *(f"testing.{name}" for name in vf.testing.__all__)]:
        thing = getattr(vf.testing, name[8:]) if "." in name else getattr(vf, name)
        if callable(thing) and name not in RESULTS and not name.endswith("Error"):
            yield f"{name}({', '.join(inspect.signature(thing).parameters)})"
        else:
            yield name
    pinned_members = dict(re.findall(r"^(\w+): (.*)", SURFACE.read_text(), re.M))
    for one in instances():
        members = [name for name in pinned_members[type(one).__name__].split() if name in dir(one)]
        yield f"{type(one).__name__}: {' '.join(members)}"
    yield from (" ".join(["volfluid", name, *options(name)]) for name in COMMANDS)
    yield " ".join(["--methods", *methods.BUILT_IN])
    yield from (key for key, _ in scene_keys.keys(vf.Scene))


def test_the_public_surface_is_pinned():
    """Names may be added to surface.txt. One goes only with an upgrade step in the changelog."""
    assert list(surface()) == SURFACE.read_text().splitlines()


def test_only_what_the_manual_shows_is_pinned():
    pinned, shown = (set(re.findall(r"[\w-]+", text)) for text in (SURFACE.read_text(), CODE))
    assert pinned - shown == set()
