"""Formats that are recognised but not read, each with the way to convert it."""

from volfluid.formats.particles.cloud import Cloud, Malformed
from volfluid.formats.particles.format import Format, ParticleFile


def _refused(magic: bytes, suffix: str, cure: str) -> Format:
    def read(_file: ParticleFile) -> Cloud:
        raise Malformed(f"is {cure}")

    def recognises(file: ParticleFile) -> bool:
        return file.path.suffix.lower() == suffix[suffix.rindex(".") :] and file.text is None

    return Format((suffix,), read, (magic,), recognises)


FORMATS = (
    _refused(
        b"scf1",
        ".bgeo.sc",
        "Blosc-compressed bgeo; convert it with Houdini's 'gconvert IN OUT.bgeo'",
    ),
    _refused(
        b"#FileJ", ".bi4", "DualSPHysics's own format; convert it with 'PartVTK -savevtk PartFluid'"
    ),
    _refused(b"Ogawa", ".abc", "Alembic; export the points from Houdini or Blender as bgeo or PLY"),
    _refused(
        b"\x89HDF", ".h5", "HDF5; open it in ParaView and save it as .vtp, or save it with NumPy"
    ),
)
