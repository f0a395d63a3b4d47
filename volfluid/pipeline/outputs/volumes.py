"""A frame's volume as a dense or a sparse grid, in the axes and the unit of the input."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from volfluid.formats.files import atomic_write
from volfluid.formats.writers.vdb import VdbGrid, write_vdb
from volfluid.formats.writers.vtk import write_grid
from volfluid.pipeline.layout.records import Notes
from volfluid.pipeline.outputs.work import FrameWork
from volfluid.scene.axes import Axes
from volfluid.solids.transforms import Array
from volfluid.volume.bricks import BRICK
from volfluid.volume.channels import Channels

_BRICKS_AT_ONCE = 256  # whose velocities are looked up together, which bounds the memory


def export_dense_volume(work: FrameWork, path: Path) -> Notes:
    """Write the fill over the liquid's bounding box, as VTI or NPY. The notes say where it lies."""
    to_files = work.inputs.to_files
    volume = work.surfaced("volume").frame.data.volume
    with work.clock.stage("writing volumes"):
        values = volume.dense().cpu().numpy()
        cell_size = to_files.length(volume.cell_size)

        # After a turn of the axes, another corner of the box is the lowest.
        corner_voxels = volume.origin.new_tensor([[0, 0, 0], [n - 1 for n in values.shape]])
        corners = to_files.points(volume.origin + corner_voxels * volume.cell_size)
        origin = corners.amin(0).cpu().numpy()
        if work.inputs.scene.input.up == "z":
            values = values.transpose(0, 2, 1)[:, ::-1]

        if path.suffix == ".vti":
            write_grid(path, values, origin, cell_size)
        else:
            with atomic_write(path) as partial, partial.open("wb") as file:
                np.save(file, np.ascontiguousarray(values))
    return {"origin": origin.tolist(), "cell_size": cell_size, "level": volume.level}


def export_sparse_volume(work: FrameWork, path: Path) -> None:
    """Write a liquid's fill and its velocity, or smoke's density, as OpenVDB grids."""
    to_files = work.inputs.to_files
    frame = work.surfaced("volume").frame.data
    volume = frame.volume
    with work.clock.stage("writing volumes"):
        bricks = volume.bricks.coords.cpu().numpy()
        full_bricks = volume.full.coords.cpu().numpy()
        values = volume.values.detach().cpu().numpy()
        if work.inputs.scene.input.up == "z":
            bricks = _with_z_up(bricks)
            full_bricks = _with_z_up(full_bricks)
            values = values.transpose(0, 1, 3, 2)[:, :, ::-1]
        cell_size = to_files.length(volume.cell_size)
        origin = to_files.points(volume.anchor.cpu()[None])[0].numpy() + cell_size / 2

        name = "fill" if work.inputs.settings.layer.points else "density"
        grids = [VdbGrid(name, bricks, values, values != 0, full_bricks)]
        has_velocities = frame.liquid is not None and frame.liquid.velocities is not None
        if volume.channels and has_velocities:
            # A velocity differs from voxel to voxel, so a full brick cannot be one value.
            all_bricks = np.concatenate([bricks, full_bricks])
            in_full_bricks = np.ones((len(full_bricks), BRICK, BRICK, BRICK), bool)
            active = np.concatenate([values != 0, in_full_bricks])
            velocities = _velocities(
                volume.channels, all_bricks, active, origin, cell_size, to_files
            )
            grids.append(VdbGrid("velocity", all_bricks, velocities, active, full_bricks[:0]))
        write_vdb(path, grids, origin, cell_size)


def _with_z_up(coords: NDArray[Any]) -> NDArray[Any]:
    """Turn (B, 3) coordinates of bricks from y up to z up: (i, j, k) becomes (i, -k - 1, j)."""
    turned: NDArray[Any] = coords[:, [0, 2, 1]] * [1, -1, 1] - [0, 1, 0]
    return turned


def _velocities(
    channels: Channels,
    bricks: NDArray[Any],
    active: NDArray[np.bool_],
    origin: Array,
    cell_size: float,
    to_files: Axes,
) -> NDArray[np.float32]:
    """Return (B, 8, 8, 8, 3) velocities in the bricks' `active` voxels, in the files' axes."""
    velocities = np.zeros((*active.shape, 3), np.float32)
    for first in range(0, len(bricks), _BRICKS_AT_ONCE):
        batch = slice(first, first + _BRICKS_AT_ONCE)
        brick, *within = np.nonzero(active[batch])
        centres = origin + cell_size * (BRICK * bricks[batch][brick] + np.stack(within, 1))
        found = channels.at(to_files.inverse.points(torch.from_numpy(centres)), (), "").velocity
        if found is not None:
            velocities[batch][active[batch]] = to_files.points(found).numpy()
    return velocities
