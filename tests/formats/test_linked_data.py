"""Numbers and frames that one file finds in another."""

import numpy as np
import pytest

import volfluid as vf
from tests.formats.writers import vtk_xml
from tests.shapes import block


def xdmf(folder, kind, values):
    values.tofile(folder / "a.bin")
    (folder / "a.xdmf").write_text(
        f'<Xdmf><Domain><Grid><Geometry><DataItem Format="Binary" Dimensions="2 3" {kind}>a.bin'
        "</DataItem></Geometry></Grid></Domain></Xdmf>"
    )
    return folder / "a.xdmf"


@pytest.mark.parametrize(
    ("kind", "dtype", "largest"),
    [
        ('NumberType="Short" Precision="2"', "<i2", -30000),
        ('DataType="Short" Endian="Big"', ">i2", -30000),
        ('NumberType="UShort"', "<u2", 60000),
        ('NumberType="UChar"', "u1", 200),
        ('NumberType="Int" Precision="8"', "<i8", 2**40),
        ("", "<f4", 0.5),
    ],
)
def test_xdmfs_binary_types(kind, dtype, largest, tmp_path):
    values = np.array([[1, 2, 3], [4, 5, largest]], dtype)
    assert vf.read_particles(xdmf(tmp_path, kind, values)).positions.tolist() == values.tolist()


@pytest.mark.parametrize(
    ("kind", "cause"),
    [('NumberType="String"', "unknown type 'string'"), ('Compression="Zlib"', "compressed")],
)
def test_xdmf_bytes_that_are_no_plain_numbers_are_refused(kind, cause, tmp_path):
    with pytest.raises(vf.InputError, match=cause):
        vf.read_particles(xdmf(tmp_path, kind, np.ones((2, 3), "<f4")))


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_a_pvd_obeys_input_root(way, tmp_path):
    np.save(outside := tmp_path / "a.npy", block(3, 3, 3))
    (folder := tmp_path / "run").mkdir()
    (folder / "link.npy").symlink_to(outside)
    name = {"relative": "../a.npy", "absolute": outside, "link": "link.npy"}[way]
    (folder / "a.pvd").write_text(vtk_xml("Collection", f'<DataSet timestep="0" file="{name}"/>'))
    with pytest.raises(vf.InputError, match=r"outside its folder.*input\.root"):
        vf.Sequence(folder / "a.pvd")
    assert len(vf.Sequence(folder / "a.pvd", overrides={"input.root": tmp_path})[0].particles) == 27
