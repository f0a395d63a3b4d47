"""A run goes on in a later release, whose defaults and solvers may have changed."""

import contextlib
import copy
import json
import shutil
import typing
from pathlib import Path

import pytest

import volfluid as vf
from tests.pipeline.cache.folders import changed, in_place, info, restoring_commands
from tests.shapes import contents, times
from volfluid.pipeline.commands.info import inventory
from volfluid.pipeline.keys import stages
from volfluid.pipeline.keys.defaults import first_defaults
from volfluid.pipeline.migrations.added_keys import with_added_keys
from volfluid.pipeline.request import Request
from volfluid.resolving import sources
from volfluid.scene.loader import scene_data
from volfluid.scene.tables.environment import FloorTable
from volfluid.scene.tables.fields import SceneTable, Stage
from volfluid.scene.tables.physics import FluidTable

FIXTURES = Path(__file__).parents[1]
DAM = "dam_break", "--set", "fluid.spacing=0.1", "--set", "time.duration=0.1"
PHYSICS = Stage.SIMULATION | Stage.CUBES | Stage.WHITEWATER


@contextlib.contextmanager
def later_release(kind, **defaults):
    """Change defaults in the schema itself, as a release would."""

    def apply(values):
        for name, value in values.items():
            kind.model_fields[name].default = value
        kind.model_rebuild(force=True)
        vf.Scene.model_fields["fluid"].default = FluidTable()
        vf.Scene.model_rebuild(force=True)

    usual = {name: kind.model_fields[name].default for name in defaults}
    apply(defaults)
    try:
        yield
    finally:
        apply(usual)


def particles(folder):
    return contents(folder / "particles")


def fixture(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / "run", copy_function=shutil.copyfile)


@pytest.mark.parametrize("source", [(*DAM, "-o", "run"), ("run",), ("run/scene.toml", "-o", "run")])
@pytest.mark.parametrize("default", [{"gravity": (0.0, -3.0, 0.0)}, {"max_speed": 0.1}])
def test_a_run_keeps_its_physics_when_a_default_changes(ok, tmp_path, source, default):
    solver = "--set", "fluid.solver=wcsph"
    ok("simulate", *DAM, *solver, "-o", "whole")
    ok("simulate", *DAM, *solver, "-o", "run", "--frames", 2)
    with later_release(FluidTable, **default):
        notices = [ok("simulate", *source, *solver, "--frames", count) for count in (3, 4)]
        ok("simulate", *DAM, *solver, "-o", "new")
    assert particles(tmp_path / "run") == particles(tmp_path / "whole")
    assert particles(tmp_path / "new") != particles(tmp_path / "whole")
    assert not (tmp_path / "run/previous").exists()
    if source[0] == "dam_break":  # which leaves the key to its default
        assert all(f"fluid.{next(iter(default))} stays" in notice for notice in notices)


def test_naming_the_new_default_simulates_again_and_discards_nothing(ok, tmp_path):
    ok("simulate", *DAM, "-o", "run")
    ok("simulate", *DAM, "-o", "thick", "--set", "fluid.viscosity=0.01")
    thin = particles(tmp_path / "run")
    with later_release(FluidTable, viscosity=0.01):
        notice = ok("simulate", *DAM, "-o", "run", "--set", "fluid.viscosity=0.01")
        assert "since fluid.viscosity changed" in notice
        assert "note:" not in ok("simulate", *DAM, "-o", "run")
        assert particles(tmp_path / "run") == particles(tmp_path / "thick")
        ok(*restoring_commands(notice)[0])
        ok("simulate", *DAM, "-o", "run")
    assert particles(tmp_path / "run") == thin


def test_other_physics_takes_the_new_defaults(ok, tmp_path):
    ok("simulate", *DAM, "-o", "run", "--frames", 1)
    with later_release(FluidTable, viscosity=0.01):
        ok("simulate", *DAM, "-o", "run", "--frames", 1, "--set", "fluid.density=900")
    assert vf.load_scene(tmp_path / "run/scene.toml").fluid.viscosity == 0.01


def test_a_run_keeps_its_automatic_spacing(ok, tmp_path, monkeypatch):
    automatic = "dam_break", "--set", "fluid.spacing=", "-o", "run", "--frames", 1
    monkeypatch.setattr(sources, "_PARTICLES", 200)
    ok("simulate", *automatic)
    before = times(tmp_path / "run")
    monkeypatch.setattr(sources, "_PARTICLES", 800)
    assert "fluid.spacing stays" in ok("simulate", *automatic)
    assert times(tmp_path / "run") == before


@pytest.mark.parametrize("name", ["run_v1", "run_v2"])
def test_earlier_formats_keep_their_physics(ok, tmp_path, name):
    run = fixture(name, tmp_path)
    before = times(run).items()
    with later_release(
        FluidTable, viscosity=0.01, diffusivity=0.001
    ):  # version 1 had no diffusivity
        for duration in (0.1, 0.14):
            ok("simulate", "run", "--set", f"time.duration={duration}")
        fluid = vf.load_scene(run / "scene.toml").fluid
    assert {item for item in before if "frame_" in item[0]} <= times(run).items()
    assert (fluid.viscosity, fluid.diffusivity, len(particles(run))) == (1e-6, 0, 5)


def test_a_key_that_a_later_release_added_is_not_reported_as_changed(ok, tmp_path):
    assert vf.load_scene(fixture("run_v2", tmp_path) / "scene.toml").solid
    outdated = inventory(Request("run"))["other_settings"]
    assert outdated["frames/particles/*.png"] == []


def test_stored_settings_get_the_keys_that_they_lack_and_keep_the_others():
    settings = scene_data(vf.load_scene("dam_break", {"tank.restitution": 0.5}))
    assert with_added_keys(settings) == settings

    older = copy.deepcopy(settings)
    del older["tank"]["slip"], older["solid"][0]["container"], older["fluid"]["gravity"]
    del older["video"], older["drain"]
    assert with_added_keys(older) == settings


def test_smoke_of_format_2_keeps_its_advection(ok, tmp_path):
    run = fixture("run_v2_smoke", tmp_path)
    stored = particles(run)
    ink = "ink_2d", "--set", "smoke.cells=8", "--set", "time.duration=0.1"
    notice = ok("simulate", *ink, "--set", "smoke.advection=", "-o", "run")
    assert 'smoke.advection stays "semi-lagrangian"' in notice
    assert stored.items() < particles(run).items()
    assert "since smoke.advection changed" in ok("simulate", *ink, "-o", "run")


def _physics_keys(kind, stage=None):
    for name, field in kind.model_fields.items():
        own = next((mark for mark in field.metadata if isinstance(mark, Stage)), stage)
        tables = list(_tables_in(field.annotation))
        for table in tables:
            yield from _physics_keys(table, own)
        if not tables and own & PHYSICS and not field.is_required():
            yield kind, name


def _tables_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, SceneTable):
        yield annotation
    for inner in typing.get_args(annotation):
        yield from _tables_in(inner)


def test_every_key_of_the_physics_has_its_first_default():
    found = set(_physics_keys(vf.Scene)) - {(FloorTable, "height")}  # which is always resolved
    assert (FluidTable, "viscosity") in found
    missing = [(kind.__name__, name) for kind, name in found if name not in first_defaults(kind)]
    assert missing == [], "add them to FIRST_DEFAULTS in volfluid/pipeline/keys/defaults.py"


def test_a_run_says_where_two_solvers_meet(ok, command, tmp_path, monkeypatch):
    ok("simulate", *DAM, "-o", "run", "--frames", 2)
    stored = particles(tmp_path / "run")
    old = stages.SOLVER_VERSIONS["dfsph"]
    monkeypatch.setitem(stages.SOLVER_VERSIONS, "wcsph", 99)
    assert "note:" not in ok("simulate", "run", "--frames", 3)
    monkeypatch.setitem(stages.SOLVER_VERSIONS, "dfsph", 99)
    assert "note:" not in ok("simulate", "run", "--frames", 3)
    where = f"frames 0 to 2 by version {old}, frame 3 by version 99"
    for again in (("simulate", "run"), ("simulate", "run", "-o", "copy"), ("simulate", "copy")):
        assert where in ok(*again)
    assert where in command("info", "run")[1]
    assert stored.items() < particles(tmp_path / "run").items()
    assert "note:" not in ok("simulate", "run/scene.toml", "-o", "anew")


def test_a_run_of_format_1_names_its_solver(ok, tmp_path):
    fixture("run_v1", tmp_path)
    notices = ok("simulate", "run", "--set", "time.duration=0.1")
    for solver in ("dfsph", "whitewater"):
        assert f"{solver} solver: frames 0 to 2 by version 1, frame 3 by version" in notices


def test_a_run_of_format_2_opens_whole_and_resumes(ok, command, tmp_path, monkeypatch):
    run = fixture("run_v2", tmp_path)
    before = in_place(run)
    monkeypatch.setattr(
        stages, "VERSIONS", {Stage.SURFACE: 2, Stage.RENDER: 2, Stage.MESH: 1, Stage.SCORES: 2}
    )
    facts = info(command, "run")
    assert facts["other_settings"] == {}
    assert facts["solver"]["versions"] == [{"version": 2, "first": 0, "last": 2}]
    assert "note:" not in ok("mesh", "run")
    assert changed(before, run) == set()
    assert json.loads((run / "run.json").read_text())["format_version"] == 3

    ok("simulate", "run", "--set", "time.duration=0.1")
    assert changed(before, run) == {"checkpoint", "scene.toml", "cameras.json", "probes.csv"}
    earlier, later = (vf.Sequence(run)[number].particles for number in (2, 3))
    moves = later.positions[later.ids.argsort()] - earlier.positions[earlier.ids.argsort()]
    # It goes on falling from the checkpoint, and no faster than in free fall since the start.
    assert -9.81 * 0.1 / 30 < float(moves[:, 1].mean()) < 0


def test_clean_keeps_what_was_edited_in_format_2(ok, tmp_path):
    run = fixture("run_v2", tmp_path)
    ok("clean", "run")
    (left,) = contents(run / "previous").values()
    assert left.endswith(b"retouched")


def test_several_sources_of_format_2_are_compared_again(ok, tmp_path):
    run = fixture("run_v2_sources", tmp_path)
    stored = particles(run / "sources/guess")
    ok("compare", "run")
    rows = json.loads((run / "metrics.json").read_text())["sources"]
    assert list(rows) == ["truth", "guess"]
    assert rows["guess"]["sinkhorn"] == pytest.approx(0.03**2, rel=1e-3)  # the shift between them
    assert particles(run / "sources/guess") == stored
