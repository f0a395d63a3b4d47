"""A frame's particles, cubes or whitewater as a file, in the axes and the unit of the input."""

from pathlib import Path

from volfluid.formats.titles import titles_for
from volfluid.formats.writers.ply import write_ply
from volfluid.formats.writers.vtk import write_points
from volfluid.pipeline.outputs.work import FrameWork


def export_points(layer: str, work: FrameWork, path: Path) -> None:
    """Write one `layer` of a frame as VTK or PLY: "particles", "cubes" or "whitewater"."""
    to_files = work.inputs.to_files
    with work.clock.stage("writing points"):
        points = to_files.particles(getattr(work.frame, layer), None)
        positions = points.positions.cpu().numpy()
        columns = {"velocity": points.velocities, "id": points.ids} | points.attributes
        arrays = {name: rows.cpu().numpy() for name, rows in columns.items() if rows is not None}
        if layer != "particles" and "radius" in arrays:  # a user's own attribute stays as it is
            arrays["radius"] = arrays["radius"] * to_files.scale

        settings = work.inputs.scene.input
        titles = titles_for(settings.unit, settings.up)
        if path.suffix == ".vtk":
            write_points(path, positions, arrays, work.frame.time, titles)
        else:  # PLY adds x, y and z to a vector's name, which gives x and vx
            renamed = {"v" if name == "velocity" else name: rows for name, rows in arrays.items()}
            write_ply(path, {"": positions} | renamed, comments=titles)
