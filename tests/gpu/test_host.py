"""The host's CUDA branches: on a pretend GPU, or with --kernels=cuda on a real one."""

import inspect
import itertools
import operator

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from tests.gpu.pretend import pretend_gpus
from tests.shapes import SMALL, ball, contents, varied
from volfluid.cli import doctor
from volfluid.core import runtime
from volfluid.core.pytorch import transfer
from volfluid.core.runtime import devices
from volfluid.formats.writers.vtk import write_points
from volfluid.pipeline import agreement
from volfluid.pipeline.request import Request
from volfluid.renderers.api import registry as methods
from volfluid.solvers.simulator import RunningSimulation
from volfluid.viewer.loader import FrameLoader

pytestmark = pytest.mark.slow  # each start of the pretend GPU loads the kernels again

GPU, SIZE = torch.device("cuda:0"), (64, 36)
COARSE = {"fluid.spacing": 0.05, "render.samples": 4}
FLOAT = {"solid[1]": {"sphere": {"center": [0.2, 0.2, 0.3], "radius": 0.1}, "density": 500}}
MIXED = {"fluid.spacing": 0.06, "fluid.diffusivity": 1e-3, "liquid[0].material": "milk"}
also_on_cuda = pytest.mark.cuda
each_kind_of_scene = pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("dam_break", COARSE | FLOAT | {"fluid.solver": "wcsph", "fluid.surface_tension": 0.5}),
        ("double_dam_break", {"fluid.spacing": 0.06, "time.fps": 6}),
        ("honey", {"fluid.spacing": 0.008}),
        ("fountain", {"fluid.spacing": 0.03}),
        ("sloshing", MIXED),
        ("weir", {"fluid.spacing": 0.05}),
        ("wave_tank", {"fluid.spacing": 0.06}),
        ("melt", {"fluid.spacing": 0.03, "dissolve.start": 0, "dissolve.duration": 0.2}),
        ("dissolve", {"dissolve.start": 0}),
        ("smoke_plume", {"smoke.cells": 16}),
        ("ink_2d", {"smoke.cells": 32}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)


@pytest.fixture(scope="module")
def _gpus(kernels):
    """A start for each test would load every kernel anew."""
    runtime.save_kernels()  # from here on the tensors choose the device
    if kernels.mode == "cuda":
        yield None
    else:
        with pretend_gpus() as pretend:
            yield pretend
    kernels.start()


@pytest.fixture(autouse=True)
def pretend(_gpus):
    if _gpus:
        _gpus.free, _gpus.starts[:] = 80 << 30, []
    return _gpus


def frames(name, overrides=COARSE, count=3, **options):
    run = vf.simulate(vf.load_scene(name, overrides), device=GPU, **options)
    return list(itertools.islice(run, count))


def method_for(scene):
    if scene.smoke is None:
        return "raymarch"
    return "texture" if scene.smoke.dimensions == 2 else "scatter"


def assert_drawn_on_the_gpu(frame, method):
    image = vf.render(frame, method, size=(160, 90))
    assert {part.device for part in (image.color, image.mask, image.normal, image.depth)} == {GPU}
    assert image.color.isfinite().all()
    assert image.srgb().std() > 1


def test_the_pretence_refuses_what_cuda_does(pretend):
    there, here = torch.ones(3, device=GPU), torch.ones(3)
    with pretend.counting() as counts:
        assert (there[torch.tensor([0])] * torch.tensor(2.0)).cpu().numpy() == 2
        assert there[there > 0].sum().item() == 3
    assert (counts.calls, counts.read_backs) == (6, 3)
    for wrong, words in (
        (lambda: there + here, "mixes"),
        (lambda: there + there.to("cuda:1"), "mixes"),
        (lambda: torch.cat([there, here]), "mixes"),
        (lambda: here[there.long()], "mixes"),
        (lambda: devices._exercise(there, here, there.long()), "mixes"),
        (lambda: np.asarray(there), "array"),
        (lambda: there.cumsum(0), "repeat"),
        (lambda: there.index_add(0, there.long(), there), "repeat"),
    ):
        with pytest.raises((RuntimeError, TypeError), match=words):
            wrong()


def test_the_pretence_sees_each_upload_that_waits(pretend):
    there, here = torch.ones(3, device=GPU), torch.ones(3)
    rows = torch.arange(2, device=GPU)
    waiting = [
        lambda: there.new_tensor([1, 2]),
        lambda: torch.tensor([1, 2], device=GPU),
        lambda: torch.as_tensor(np.ones(2), device=GPU),
        lambda: here.to(GPU),
        lambda: here.to(there),
        lambda: here.cuda(),
        lambda: there.copy_(here),
        lambda: there[[0, 1]],
        lambda: there[np.arange(2)],
        lambda: there[torch.arange(2)],
        lambda: operator.setitem(there, 0, 1.0),
        lambda: operator.setitem(there, rows, 1.0),
        lambda: torch.where(there > 0, there, torch.tensor(1.0)),
    ]
    not_waiting = [
        lambda: transfer.upload([1, 2], GPU),
        lambda: transfer.upload_like([1, 2], there),
        lambda: transfer.to_device(here, GPU),
        lambda: transfer.constant((4, 7, 1, 1), GPU),
        lambda: there.copy_(here, non_blocking=True),
        lambda: there.to(GPU, torch.float64),
        lambda: there[rows] * torch.tensor(2.0),
        lambda: operator.setitem(there, slice(2), 1.0),
        lambda: operator.setitem(there, there > 0, 1.0),
        lambda: operator.setitem(there, rows, there.new_ones(())),
    ]
    for action in waiting + not_waiting:
        with pretend.counting() as counts:
            action()
        assert len(counts.uploads) == int(action in waiting), inspect.getsource(action)


@also_on_cuda
@each_kind_of_scene
def test_each_kind_of_scene_stays_on_the_gpu(name, overrides, tmp_path, pretend):
    scene = vf.load_scene(name, overrides | {"render.samples": 4})
    method = method_for(scene)
    assert_drawn_on_the_gpu(list(itertools.islice(vf.simulate(scene), 3))[-1], method)
    for count in (2, 3):  # the second goes on from a checkpoint
        scores = vf.compare(scene, tmp_path / "run", methods=[method], size=SIZE, frames=count)
    assert scores["frames"]
    # Only the seeding of a mesh runs kernels on the CPU, so that it is the same on every device.
    assert pretend is None or pretend.starts.count(None) == 3 * (name == "melt")


@also_on_cuda
@pytest.mark.usefixtures("egl")
@pytest.mark.parametrize("method", [name for name in methods.BUILT_IN if name != "texture"])
def test_each_method_stays_on_the_gpu(method, tmp_path, pretend):
    cup = trimesh.creation.box([0.2, 0.2, 0.2])
    cup.update_faces(cup.face_normals[:, 1] < 0.5)
    cup.export(tmp_path / "cup.ply")
    trimesh.creation.icosphere(1, 0.12).export(tmp_path / "ball.ply")
    shapes = {
        "solid[1].mesh": {"path": str(tmp_path / "cup.ply"), "position": [0.6, 0.1, 0.3]},
        "liquid[1].mesh": {"path": str(tmp_path / "ball.ply"), "position": [1.0, 0.5, 0.3]},
    }
    frame = frames("dam_break", COARSE | shapes | {"whitewater.enabled": True})[-1]
    frame.mesh.vertices  # noqa: B018
    if pretend:
        pretend.starts.clear()
    color = torch.rand((8, 16, 3), generator=torch.Generator().manual_seed(0))
    vf.Image(color, color[..., 0], color, color[..., 0]).save(tmp_path / "sky.exr")
    for look in (
        {"environment__sky": str(tmp_path / "sky.exr"), "render__color_by": "density"},
        {"material__preset": "murky", "render__anisotropic": True},
        {"camera": {"position": [0.15, 0.15, 0.3], "look_at": [1, 0.2, 0.3]}},  # in the liquid
        {"render__background": "transparent", "render__filter": "curvature-flow"},
        *({"render__view": view} for view in ("normals", "depth", "steps", "slice")),
    ):
        assert_drawn_on_the_gpu(varied(frame, **look), method)
    assert pretend is None or None not in pretend.starts


@also_on_cuda
@pytest.mark.parametrize("overrides", [FLOAT, {"fluid.solver": "wcsph"}], ids=["dfsph", "wcsph"])
def test_the_torch_backend_stays_on_the_gpu(overrides):
    quick = {"fluid.spacing": 0.08, "time.fps": 200} | overrides
    twin, ours = (frames("dam_break", quick, 2, backend=b)[-1] for b in ("torch", "compiled"))
    assert twin.volume.dense().device == GPU
    assert twin.mesh.volume == pytest.approx(ours.mesh.volume, rel=1e-3)


@also_on_cuda
@pytest.mark.parametrize("fluid", [{}, {"viscosity": 3.0}], ids=["thin", "thick"])
def test_gradients_stay_on_the_gpu(fluid):
    scene = vf.load_scene("dam_break", {"fluid": {"spacing": 0.08, "surface_tension": 1} | fluid})
    values = [0, -9.8, 0], scene.fluid.viscosity, [1.0, 0, 0], 1.3, [1.0, 1, 2]
    given = [torch.tensor(value, device=GPU, requires_grad=True) for value in values]
    simulation = vf.Simulation(
        scene, None, {"fluid.gravity": given[0], "fluid.viscosity": given[1]}
    )
    look = {"material.ior": given[3], "camera.position": given[4]}
    image = vf.render(simulation.advance(0.02, given[2]), size=(48, 32), parameters=look)
    found = torch.autograd.grad(image.color.sum() + image.mask.sum(), given)
    assert all(one.device == GPU and one.isfinite().all() for one in found)
    assert found[0].any()


@also_on_cuda
def test_files_are_read_onto_the_gpu_and_written_from_it(command, tmp_path, pretend):
    for number in (1, 2):
        write_points(tmp_path / f"in/a_{number}.vtk", ball(5, 0.02, 0.1), {}, number)
    for words in (
        ("compare", "in", "--size", "64x36", "--methods", "raymarch", "--quality", "draft"),
        ("render", "in", "--size", "64x36", "--methods", "screen", "--format", "exr"),
        *(("mesh", "dam_break", *SMALL, "--format", kind) for kind in ("obj", "ply", "glb")),
        *(("export", "dam_break", *SMALL, "--format", kind) for kind in ("vtk", "npy", "vti")),
    ):
        status, _, err = command(*words, "--frames", 2)
        assert status == 0, err
    assert pretend is None or None not in pretend.starts


@also_on_cuda
def test_cpu_tensors_work_after_the_gpu():
    particles = vf.Particles(ball(5, 0.02, 0.1), spacing=0.02)
    there, here, again = (vf.splat(particles.to(device)) for device in (GPU, "cpu", GPU))
    assert (there.dense().device, here.dense().device.type) == (GPU, "cpu")
    torch.testing.assert_close(there.dense().cpu(), here.dense(), atol=1e-3, rtol=0)
    assert torch.equal(there.dense(), again.dense())


@also_on_cuda
@pytest.mark.usefixtures("egl")
def test_the_doctor_compares_every_stage(command, monkeypatch):
    monkeypatch.setattr(doctor, "_SPACING", 0.06)
    monkeypatch.setattr(doctor, "_SIZE", SIZE)
    status, out, err = command("doctor", "--gpu")
    rows = [line.split("|") for line in out.splitlines() if line.endswith("| ok |")]
    assert status == 0, out + err
    assert {"dfsph", "smoke", "splat", "raymarch", "pathtrace"} < {row[1].strip() for row in rows}


def test_the_doctor_reports_each_kind_of_fault(command, monkeypatch):
    turns = itertools.count(1)
    works = {
        "crashes": lambda device: torch.ones(2, device=device) + torch.ones(2),
        "differs": lambda device: torch.ones(2) + (device == GPU),
        "wavers": lambda device: torch.ones(2) + 1e-5 * next(turns),
        "agrees": lambda device: torch.ones(2, device=device),
    }
    stages = [agreement.DeviceCheck(k, lambda d, w=w: lambda: w(d), 0.01) for k, w in works.items()]
    monkeypatch.setattr(agreement, "stages", lambda *_: stages)
    status, out, err = command("doctor", "--gpu")
    assert (status, "3 stage(s) fail on cuda:0" in err) == (1, True)
    for line, words in zip(
        out.splitlines()[-4:], ("mixes", "differs by", "different bytes", "ok"), strict=True
    ):
        assert words in line


def test_an_index_means_that_gpu(command, pretend):
    assert command("simulate", "dam_break", *SMALL, "--device", "cuda:1")[0] == 0
    assert pretend.starts == [1]
    status, _, err = command("simulate", "dam_break", *SMALL, "--device", "cuda:2")
    assert (status, "only 2 GPU(s)" in err) == (2, True)


def test_a_wrong_answer_turns_only_auto_to_the_cpu(command, monkeypatch):
    monkeypatch.setattr(devices, "_exercise", lambda *_: None)
    monkeypatch.setattr(devices, "gpu_fault", devices.gpu_fault.__wrapped__)
    status, _, err = command("mesh", "dam_break", *SMALL)
    assert (status, err.count("using the CPU, since cuda:0 gives a wrong answer")) == (0, 1)
    status, _, err = command("mesh", "dam_break", *SMALL, "--device", "cuda")
    assert (status, "wrong answer" in err, "--device cpu" in err) == (1, True, True)
    assert "missing  cuda:0 gives a wrong answer" in command("doctor")[1]


def test_workers_take_a_gpu_each_and_then_share_evenly(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    claims = []
    for _ in range(4):  # as four processes would, each of which holds its claim
        monkeypatch.setattr(devices, "_claim", None)
        devices.claim_gpu()
        claims.append((devices.default_gpu(), devices._claim))
    assert [index for index, _ in claims] == [0, 1, 0, 1]


def test_the_limits_look_at_the_gpus_memory(pretend):
    frame, pretend.free = frames("dam_break", count=1)[0], 1 << 28
    with pytest.raises(vf.InputError, match=r"0\.3 GB are free on cuda:0.*device='cpu'"):
        vf.render(frame, size=(1920, 1080))
    with pytest.raises(vf.InputError, match=r"free on cuda:0; lower smoke\.cells"):
        frames("smoke_plume", {"smoke.cells": 256})


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_run_that_is_out_of_memory_goes_on(device, command, tmp_path, monkeypatch, pretend):
    run, advance = ("mesh", "dam_break", *SMALL, "--device"), RunningSimulation.advance

    def crowded(simulation, on_step):
        pretend.free = 100 if simulation.frame == 3 else pretend.free
        advance(simulation, on_step)

    assert command(*run, "cuda", "-o", "whole")[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr(RunningSimulation, "advance", crowded)
        status, _, err = command(*run, "cuda", "-o", "cut")
    assert (status, "ran out of memory" in err, "raise fluid.spacing" in err) == (1, True, True)
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cut/particles/*")}
    pretend.free = 80 << 30
    assert (len(kept), command(*run, device, "-o", "cut")[0]) == (4, 0)
    assert all(path.stat().st_mtime_ns == changed for path, changed in kept.items())
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def _per_step(pretend, name, overrides, before):
    run = vf.simulate(vf.load_scene(name, overrides), device=GPU)
    list(itertools.islice(run, before))
    with pretend.counting() as counts:
        steps = next(run).health.steps
    assert counts.uploads == []
    return counts.read_backs / steps, counts.calls / steps


@pytest.mark.parametrize(
    ("name", "overrides", "before", "most"),
    [
        ("dam_break", {}, 2, (4, 80)),
        ("dam_break", {}, 12, (4, 80)),  # as it meets the ball
        ("dam_break", FLOAT, 2, (5, 400)),
        ("smoke_plume", {"smoke.cells": 32}, 4, (6, 400)),
    ],
    ids=["dfsph", "splash", "free solid", "smoke"],
)
def test_a_step_makes_few_trips(name, overrides, before, most, pretend):
    read_backs, calls = _per_step(pretend, name, overrides, before)
    assert 0 < read_backs <= most[0]
    assert 0 < calls <= most[1]


def test_a_picture_makes_few_trips(pretend):
    frame = frames("dam_break", {})[-1]
    for action, read_backs, calls in (
        (lambda: frame.volume, 10, 250),
        (lambda: frame.mesh, 4, 60),
        (lambda: vf.render(frame, size=(320, 180)), 6, 300),
    ):
        with pretend.counting() as counts:
            action()
        assert 0 < counts.read_backs <= read_backs
        assert 0 < counts.calls <= calls


@each_kind_of_scene
def test_no_upload_waits_once_a_run_is_under_way(name, overrides, pretend):
    scene = vf.load_scene(name, overrides)
    run = vf.simulate(scene, device=GPU)
    for _ in range(3):  # the first frames upload what is kept
        with pretend.counting() as counts:
            vf.render(next(run), method_for(scene), size=SIZE)
    assert counts.uploads == []


@pytest.mark.parametrize(
    ("name", "coarse"), [("dam_break", COARSE), ("smoke_plume", {"smoke.cells": 16})]
)
def test_no_upload_waits_for_a_mesh_that_moves(name, coarse, tmp_path, pretend):
    trimesh.creation.box([0.2, 0.2, 0.2]).export(tmp_path / "box.ply")
    solid = {
        "mesh": {"path": str(tmp_path / "box.ply"), "position": [0.2, 0.2, 0.1]},
        "keyframes": [{"time": 0}, {"time": 1, "translation": [0.1, 0, 0]}],
    }
    run = vf.simulate(vf.load_scene(name, coarse | {"solid[1]": solid}), device=GPU)
    for _ in range(3):
        with pretend.counting() as counts:
            next(run).mesh  # noqa: B018
    assert counts.uploads == []


@pytest.mark.usefixtures("egl")
@pytest.mark.parametrize("method", [name for name in methods.BUILT_IN if name != "texture"])
def test_no_upload_waits_in_a_methods_later_pictures(method, pretend):
    last_two = frames("dam_break", COARSE | {"whitewater.enabled": True})[-2:]
    for look in ({}, {"camera__shutter": 0.5}, {"render__view": "slice"}):
        for frame in last_two:
            with pretend.counting() as counts:
                vf.render(varied(frame, **look), method, size=SIZE)
        assert counts.uploads == [], look


def test_the_viewer_adds_one_trip(command, tmp_path, pretend):
    with pretend.counting() as storing:
        command("simulate", "dam_break", "--set", "time.duration=0.1", "-o", "run")
    loader = FrameLoader(Request(tmp_path / "run", None))
    with pretend.counting() as reading:
        frame = loader.frame(3)
    loader.close()
    frame.volume  # noqa: B018
    with pretend.counting() as drawing:
        vf.render(frame, size=(320, 180)).srgb()
    with pretend.counting() as plain:
        steps = sum(frame.health.steps for frame in frames("dam_break", {}, 4))
    assert (storing.read_backs - plain.read_backs) / steps <= 1
    assert reading.read_backs + drawing.read_backs <= 6 + 1
    assert drawing.uploads == []
