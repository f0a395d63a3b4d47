"""Formats that are recognised but not read, each with the way to convert it."""

from volfluid.formats.checks import MalformedFile
from volfluid.formats.input_file import InputFile
from volfluid.formats.particles.format import Format
from volfluid.formats.particles.point_cloud import PointCloud


def _refused(magic: bytes, suffix: str, cure: str) -> Format:
    def read(_file: InputFile) -> PointCloud:
        raise MalformedFile(f"is {cure}")

    def recognises(file: InputFile) -> bool:
        return file.path.suffix.lower() == suffix[suffix.rindex(".") :] and file.text is None

    return Format((suffix,), read, (magic,), recognises)


def _other_xml(_file: InputFile) -> PointCloud:
    raise MalformedFile(
        "is XML, but neither VTK nor XDMF, or is cut short; export the points as VTK"
    )


FORMATS = (
    _refused(
        b"#FileJ", ".bi4", "DualSPHysics's own format; convert it with 'PartVTK -savevtk PartFluid'"
    ),
    _refused(b"Ogawa", ".abc", "Alembic; export the points from Houdini or Blender as USD or bgeo"),
    _refused(b"\xc0PRT", ".prt", "Krakatoa's PRT; convert it with 'partconvert IN.prt OUT.bgeo'"),
    _refused(b"BDV\0", ".vdb", "OpenVDB; export its points from Houdini as bgeo or USD"),
    Format((), _other_xml, (), lambda file: file.data.lstrip().startswith((b"<?xml", b"<!--"))),
)
