"""Write (T, N, 3) positions as one file of each kind that holds many frames.

Frame k is at k / 10 s, where the format has times. The tests read these files too.
"""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from numpy.typing import NDArray

Frames = NDArray[Any]


def _rows(values: NDArray[Any]) -> str:
    return "".join(" ".join(map(repr, row)) + "\n" for row in values.tolist())


def _npz(path: Path, frames: Frames, save: Callable[..., None] = np.savez) -> None:
    save(path, position=frames, time=np.arange(len(frames)) / 10, kind=np.ones(frames.shape[1]))


def _hdf5(path: Path, frames: Frames) -> None:
    with h5py.File(path, "w") as file:
        file["00000/position"], file["00000/time"] = frames, np.arange(len(frames)) / 10


def _h5part(path: Path, frames: Frames) -> None:
    with h5py.File(path, "w") as file:
        for index, points in enumerate(frames):
            (step := file.create_group(f"Step#{index}")).attrs["TimeValue"] = [index / 10]
            step["x"], step["y"], step["z"] = points.T


def _vtkhdf(path: Path, frames: Frames) -> None:
    steps, count = frames.shape[:2]
    with h5py.File(path, "w") as file:
        top = file.create_group("VTKHDF")
        top.attrs.update(Version=[2, 0], Type=np.bytes_("UnstructuredGrid"))
        top["Points"], top["NumberOfPoints"] = frames.reshape(-1, 3), [count] * steps
        for name in ("NumberOfCells", "NumberOfConnectivityIds", "Offsets", "Steps/CellOffsets"):
            top[name] = [0] * steps
        top["Connectivity"], top["Types"] = np.zeros(0, int), np.zeros(0, np.uint8)
        top["Steps"].attrs["NSteps"], top["Steps/Values"] = steps, np.arange(steps) / 10
        top["Steps/PartOffsets"], top["Steps/NumberOfParts"] = np.arange(steps), [1] * steps
        top["Steps/PointOffsets"] = count * np.arange(steps)
        top["Steps/ConnectivityIdOffsets"] = [0] * steps


def _xdmf(path: Path, frames: Frames) -> None:
    with path.open("w") as file:
        file.write('<Xdmf><Domain><Grid GridType="Collection" CollectionType="Temporal">')
        for index, points in enumerate(frames):
            file.write(
                f'<Grid><Time Value="{index / 10}"/><Geometry GeometryType="XYZ">'
                f'<DataItem Dimensions="{len(points)} 3">{_rows(points)}</DataItem>'
                "</Geometry></Grid>"
            )
        file.write("</Grid></Domain></Xdmf>")


def _lammps(path: Path, frames: Frames) -> None:
    with gzip.open(path, "wt", 1) if path.suffix == ".gz" else path.open("w") as file:
        for index, points in enumerate(frames):
            file.write(
                f"ITEM: TIME\n{index / 10}\nITEM: TIMESTEP\n{100 * index}\n"
                f"ITEM: NUMBER OF ATOMS\n{len(points)}\nITEM: BOX BOUNDS ff ff ff\n0 1\n0 1\n0 1\n"
                f"ITEM: ATOMS x y z\n{_rows(points)}"
            )


def _usd(path: Path, frames: Frames) -> None:
    from pxr import Usd, UsdGeom, Vt

    stage = Usd.Stage.CreateInMemory()
    stage.SetTimeCodesPerSecond(10)
    points = UsdGeom.Points.Define(stage, "/points").GetPointsAttr()
    for index, frame in enumerate(frames):
        points.Set(Vt.Vec3fArray.FromNumpy(frame.astype(np.float32)), index)
    stage.GetRootLayer().Export(str(path))


WRITERS: dict[str, Callable[[Path, Frames], None]] = {
    "a.npy": np.save,
    "a.npz": _npz,
    "packed.npz": lambda path, frames: _npz(path, frames, np.savez_compressed),
    "a.pt": lambda path, frames: torch.save({"pos": torch.tensor(frames)}, path),
    "a.h5": _hdf5,
    "a.h5part": _h5part,
    "a.vtkhdf": _vtkhdf,
    "a.xdmf": _xdmf,
    "a.dump": _lammps,
    "a.dump.gz": _lammps,
    "a.usdc": _usd,
    "a.usda": _usd,
}
