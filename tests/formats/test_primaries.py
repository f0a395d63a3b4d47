"""Pictures in other primaries keep their colour."""

import numpy as np
import OpenEXR
import pytest

import volfluid as vf
from volfluid.formats.images import read_linear

AP0 = 0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767
AP1 = 0.713, 0.293, 0.165, 0.830, 0.128, 0.044, 0.32168, 0.33767
REC_2020 = 0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290
XYZ = 1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1 / 3, 1 / 3
# The published matrices to linear sRGB: of ACES with Bradford's adaptation, of ITU-R BT.2407, and
# of IEC 61966-2-1. The last has a rounded white, so they agree with ours to 5e-4.
TO_SRGB = {
    AP0: [[2.5217, -1.1341, -0.3876], [-0.2765, 1.3727, -0.0962], [-0.0154, -0.1530, 1.1684]],
    AP1: [[1.7051, -0.6218, -0.0833], [-0.1303, 1.1408, -0.0105], [-0.0240, -0.1290, 1.1530]],
    REC_2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    XYZ: [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]],
}
PRIMARIES = np.eye(3, dtype=np.float32)[None]


def write(path, chromaticities):
    OpenEXR.File({"chromaticities": chromaticities}, {"RGB": PRIMARIES}).write(str(path))
    return path


@pytest.mark.parametrize("space", TO_SRGB, ids=["ACES", "ACEScg", "Rec. 2020", "XYZ"])
def test_an_exrs_chromaticities_are_converted(space, tmp_path):
    color = read_linear(write(tmp_path / "a.exr", space))
    np.testing.assert_allclose(color[0].T, TO_SRGB[space], atol=5e-4)


# The usual matrix from linear Display P3.
P3_TO_SRGB = [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]


@pytest.mark.parametrize(
    ("header", "matrix"),
    [
        ({"colorInteropID": "lin_ap0_scene"}, TO_SRGB[AP0]),
        ({"colorInteropID": "lin_ap1_scene"}, TO_SRGB[AP1]),
        ({"colorInteropID": "lin_rec2020_scene"}, TO_SRGB[REC_2020]),
        ({"colorInteropID": "lin_p3d65_scene"}, P3_TO_SRGB),
        ({"colorInteropID": "lin_ciexyzd65_scene"}, TO_SRGB[XYZ]),
        ({"colorInteropID": "lin_rec709_scene"}, np.eye(3)),
        ({"colorInteropID": "data"}, np.eye(3)),
        ({"acesImageContainerFlag": 1}, TO_SRGB[AP0]),
    ],
)
def test_an_exr_may_name_its_colour_space(header, matrix, tmp_path, caplog):
    OpenEXR.File(dict(header), {"RGB": PRIMARIES}).write(str(tmp_path / "a.exr"))
    np.testing.assert_allclose(read_linear(tmp_path / "a.exr")[0].T, matrix, atol=5e-4)
    assert not caplog.text


def test_an_unknown_colour_space_is_named(tmp_path, caplog):
    OpenEXR.File({"colorInteropID": "acme:log"}, {"RGB": PRIMARIES}).write(str(tmp_path / "a.exr"))
    read_linear(tmp_path / "a.exr")
    assert "'acme:log' is taken as linear sRGB" in caplog.text


def test_srgbs_own_primaries_change_nothing(tmp_path):
    path = write(tmp_path / "a.exr", (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.31271, 0.32902))
    np.testing.assert_array_equal(read_linear(path), PRIMARIES)


def test_chromaticities_of_no_colour_space_are_refused(tmp_path):
    with pytest.raises(vf.InputError, match=r"a\.exr: its chromaticities describe no colour space"):
        read_linear(write(tmp_path / "a.exr", (0.3,) * 8))


@pytest.mark.parametrize(
    ("space", "red"), [(AP1, np.array(TO_SRGB[AP1])[:, 0]), ([0] * 8, [1, 0, 0])]
)
def test_a_radiance_files_primaries_are_converted(space, red, tmp_path):
    header = f"#?RADIANCE\nPRIMARIES= {' '.join(map(str, space))}\n\n-Y 1 +X 2\n"
    (tmp_path / "a.hdr").write_bytes(header.encode() + bytes([128, 0, 0, 129] * 2))
    np.testing.assert_allclose(read_linear(tmp_path / "a.hdr")[0, 0], red, atol=5e-4)
