"""volfluid against its peers, on the same work."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh

import volfluid as vf
from benchmarks.inputs import SPACING, peers_dam, splash, waves
from benchmarks.release import command, first_demo, sides
from benchmarks.staging import TINT
from benchmarks.timing import Row, best, peer, peer_result, race, seconds
from volfluid.formats.writers.meshes import write_mesh
from volfluid.meshing.marching_cubes import marching_cubes
from volfluid.volume.volume import grid_of

_PEERS_CELLS = 8 / 3  # in a spacing: splashsurf's cube of 0.75 radii
_REPEAT = 5
_CHAIN_SAMPLES = 6  # of the 61 frames, which are meshed and rendered and stand for all


def _our_dam(spacing: float, duration: float) -> float:
    return (
        seconds(lambda: [frame.number for frame in vf.simulate(peers_dam(spacing, duration))])
        / duration
    )


def solver() -> Iterator[Row]:
    _our_dam(0.05, 0.2)
    their_dam = functools.partial(peer, "splishsplash")
    for count, spacing, duration, rounds in (("22,500", 0.02, 1.0, 3), ("180,000", 0.01, 0.3, 2)):
        both = (functools.partial(side, spacing, duration) for side in (_our_dam, their_dam))
        ours, theirs = both
        yield race(
            f"DFSPH, {count} particles, per simulated second",
            "SPlisHSPlasH",
            (3.5, 5),
            ours,
            theirs,
            rounds,
        )


def _meshing(particles: vf.Particles, smooth: bool, *target: float) -> Row:
    keys = {"surface.cells_per_spacing": _PEERS_CELLS} | (
        {} if smooth else {"surface.smoothing": 0.0}
    )
    scene = vf.load_scene(None, keys)
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder) / "particles.npy", particles.positions.cpu().numpy())
        return race(
            f"particles to mesh, {len(particles):,}, {'smooth' if smooth else 'raw'}",
            "splashsurf",
            target,
            lambda: best(lambda: vf.Frame(particles, scene).data.mesh),
            lambda: peer("splashsurf", file, SPACING, smooth, 3),
        )


def meshing() -> Iterator[Row]:
    few, many = splash().particles, waves(10**6)
    yield from (_meshing(few, True, 4.5, 10), _meshing(many, True, 8, 15))
    yield from (_meshing(few, False, 1.5), _meshing(many, False, 1.5))


def _flying_edges(field: torch.Tensor) -> Callable[[], float]:
    """Return a timer of VTK's filter, on all cores, with normals and nothing more."""
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkSMPTools
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

    assert vtkSMPTools.SetBackend("STDThread")
    image, edges = vtkImageData(), vtkFlyingEdges3D()
    image.SetDimensions(*reversed(field.shape))
    image.GetPointData().SetScalars(numpy_to_vtk(field.numpy().ravel(), deep=True))
    edges.SetInputData(image)
    edges.SetValue(0, 0.5)
    edges.ComputeScalarsOff()

    def extract() -> None:
        edges.Modified()
        edges.Update()

    return lambda: best(extract, _REPEAT)


def _cubes(name: str, coarse: torch.Tensor, *target: float) -> Row:
    """Each side starts from the field as it stores it. `replace` drops what a volume has cached."""
    field = torch.nn.functional.interpolate(coarse[None, None], (256,) * 3, mode="trilinear")[0, 0]
    grid = grid_of(vf.Volume.from_dense(field, 1.0))
    return race(
        f"marching cubes, 256³, {name}, {len(marching_cubes(grid).faces) / 1e6:.1f}M triangles",
        "VTK's flying edges",
        target,
        lambda: best(lambda: marching_cubes(replace(grid)), _REPEAT),
        _flying_edges(field),
        5,
    )


def cubes() -> Iterator[Row]:
    yield _cubes("the dam break", splash().volume.dense(), 1.5, 3)
    yield _cubes("noise", torch.rand((12, 12, 12), generator=torch.Generator().manual_seed(0)))


def writing() -> Iterator[Row]:
    frame = splash()
    theirs: Any = frame.mesh
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "mesh.obj"
        yield race(
            f"writing an OBJ of {len(theirs.faces):,} triangles",
            "trimesh",
            (3,),
            lambda: best(lambda: write_mesh(path, frame.data.mesh, 2e-6, {})),
            lambda: best(lambda: theirs.export(path, include_normals=True, digits=6)),
        )


def _chain(folder: Path) -> float:
    """Return the peers' own times, without starting them or their files."""
    total = 2 * peer("splishsplash", SPACING, 2.0, folder)
    camera = next(vf.simulate(first_demo())).scene.camera.model_dump(mode="json")
    look = {"camera": camera, "size": (640, 360), "floor": SPACING / 2}
    look |= {"absorption": TINT, "sky": None}
    points, arrays, mesh = (folder / name for name in ("points.npy", "mesh.npz", "mesh.obj"))
    for part in range(_CHAIN_SAMPLES):
        file = folder / f"vtk/ParticleData_Fluid_{(2 * part + 1) * 61 // (2 * _CHAIN_SAMPLES)}.vtk"
        np.save(points, vf.read_particles(file).positions.numpy())
        meshing = peer("splashsurf", points, SPACING, True, 2, arrays)
        trimesh.Trimesh(**np.load(arrays), process=False).export(mesh, include_normals=True)
        (drawing,) = peer_result(".peers", "mitsuba", mesh, look, [(16, 0, None)])
        total += (meshing + drawing) * 61 / _CHAIN_SAMPLES
    return total


def demo() -> Iterator[Row]:
    def ours(*more: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return command(sides()[0], "compare", first_demo(), "-o", folder, *more)

    def theirs() -> float:
        with tempfile.TemporaryDirectory() as folder:
            return _chain(Path(folder))

    ours("--frames", "10:11", "--size", "64x36")  # which fills the kernel cache
    yield race("the whole demo", "all three in a chain", (3, 5), ours, theirs, 2)
