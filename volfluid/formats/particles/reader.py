"""Tell a particle file's format from its content, and read it."""

import contextlib
import csv
import gzip
import io
import json
import re
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from volfluid.core.errors import InputError, log
from volfluid.core.limits import MOST_UNPACKED, require_memory
from volfluid.core.particles import Particles
from volfluid.formats.particles import arrays, classic_geo, houdini, ply, text, vtk
from volfluid.formats.particles.cloud import Cloud, Malformed

_READERS: dict[bytes | tuple[bytes, ...], Callable[[bytes], Cloud]] = {
    b"# vtk DataFile": vtk.read_legacy,
    (b"<?xml", b"<VTKFile"): vtk.read_xml,
    (b"ply\n", b"ply\r"): ply.read_ply,
    b"BgeoV": classic_geo.read_classic_binary,
    houdini.BINARY_MAGIC: houdini.read_binary_houdini,
    b"\x93NUMPY": arrays.read_npy,
    b"PK\x03\x04": arrays.read_zip,
    b"\x80\x02\x8a\x0a": arrays.read_torch,
}
# The formats that are known but cannot be read: their first bytes, their suffix and the cure.
_REFUSED = (
    (b"scf1", ".sc", "Blosc-compressed bgeo; convert it with Houdini's 'gconvert IN OUT.bgeo'"),
    (b"#FileJ", ".bi4", "DualSPHysics's own format; convert it with 'PartVTK -savevtk PartFluid'"),
    (b"Ogawa", ".abc", "Alembic; export the points from Houdini or Blender as bgeo or PLY"),
    (b"\x89HDF", ".h5", "HDF5; open it in ParaView and save it as .vtp, or save it with NumPy"),
)
# What parsing damaged bytes raises, where no check has named the damage.
_DAMAGE = (
    ValueError, LookupError, TypeError, EOFError, OverflowError, RecursionError, StopIteration,
    SyntaxError, NotImplementedError, RuntimeError, OSError, struct.error, zlib.error, csv.Error,
    zipfile.BadZipFile, tokenize.TokenError,
)  # fmt: skip
_JSON = re.compile(r"(?:\s*(?://|```)[^\n]*\n)*+\s*[\[{]")  # with any comments, to name them
_CHUNK = 1 << 26


def _unzipped(data: bytes) -> bytes:
    parts: list[bytes] = []
    with gzip.open(io.BytesIO(data)) as file:
        while part := file.read(_CHUNK):
            parts.append(part)
            if len(parts) * _CHUNK > MOST_UNPACKED:
                raise Malformed(f"unpacks to over {MOST_UNPACKED >> 30} GiB; split it")
            require_memory(2 * len(parts) * _CHUNK, "unpacking it", "split the file")
    return b"".join(parts)


def parse(data: bytes, suffix: str = "") -> Cloud:
    """Read a file's bytes. The `suffix` only helps to name a format that cannot be read."""
    data = _unzipped(data) if data.startswith(b"\x1f\x8b") else data
    if not data:
        if suffix == ".xyz":
            return Cloud(np.zeros((0, 3)))
        raise Malformed("is empty; export or copy it again")
    bare = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    for magic, reader in _READERS.items():
        if bare.startswith(magic):
            return reader(bare)
    content = text.decode(data)
    for magic, ending, cure in _REFUSED:
        if data.startswith(magic) or (content is None and suffix == ending):
            raise Malformed(f"is {cure}")
    if content is None:
        return arrays.read_raw(data)
    if content.lstrip().startswith("PGEOMETRY"):
        return classic_geo.read_classic_text(content)
    if not _JSON.match(content):
        return text.read_text(content)
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        raise Malformed(f"is not valid JSON: {error}; correct that place") from None
    return (houdini.read_houdini if houdini.is_houdini(document) else arrays.from_object)(document)


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn what goes wrong with a file's contents into an error that names the file."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (Malformed, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        detail = " ".join(str(error).split())[:100] or type(error).__name__
        raise InputError(f"{path}: is damaged ({detail}); export or copy it again") from error


def read_cloud(path: Path) -> Cloud:
    try:
        require_memory(3 * path.stat().st_size, f"{path}: reading it", "split the file")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; check the path") from None
    with blaming(path):
        return parse(data, path.suffix.lower())


def read_particles(path: str | Path) -> Particles:
    """Read one particle file of any known format, with its coordinates as the file has them."""
    cloud = read_cloud(Path(path))
    if cloud.notice:
        log.warning(f"{path}: {cloud.notice}")
    with blaming(Path(path)):
        return cloud.particles()
