import av
import numpy as np
import PIL.Image
import pytest
import trimesh

from tests.shapes import assert_closed
from volfluid.core.mesh import Mesh
from volfluid.formats.images import read_linear
from volfluid.formats.video import write_video
from volfluid.formats.writers.meshes import write_mesh


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("suffix", "shift"),
    [("stl", 0), *((s, d) for s in ("obj", "ply", "glb") for d in (0, -123456))],
)
def test_trimesh_reads_our_meshes(suffix, shift, tmp_path):
    ball = trimesh.creation.icosphere(3).apply_translation([shift, 0.5, 0])
    write_mesh(path := tmp_path / f"ball.{suffix}", Mesh.from_trimesh(ball), 1e-6, {})
    read = trimesh.load_mesh(path, process=suffix == "stl")
    assert_closed(read)
    assert np.abs(read.triangles - ball.triangles).max() < 1e-6


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "glb"])
def test_an_empty_mesh(suffix, tmp_path):
    write_mesh(path := tmp_path / f"none.{suffix}", Mesh.from_trimesh(trimesh.Trimesh()), 1e-6, {})
    assert trimesh.load_mesh(path).is_empty


@pytest.mark.parametrize("size", [(64, 36), (33, 17), (1, 1)])
def test_videos_of_any_size_keep_their_colours(size, tmp_path):
    pictures = [np.full((size[1], size[0], 3), (200, 40 * i, 30), np.uint8) for i in range(4)]
    write_video(tmp_path / "a.mp4", pictures, 12.5)
    with av.open(tmp_path / "a.mp4") as video:
        stream, frames = video.streams.video[0], list(video.decode(video=0))
        assert (stream.codec.name, stream.pix_fmt, stream.average_rate, len(frames)) == (
            "h264",
            "yuv420p",
            12.5,
            4,
        )
        # It is tagged as BT.709, whose Y, Cb and Cr of (200, 120, 30) these are.
        stored = [bytes(plane)[0] for plane in frames[3].planes]
        assert (frames[3].colorspace, stored) == (1, pytest.approx([128, 80, 167], abs=2))
    write_video(tmp_path / "a.gif", pictures, 12.5)
    with PIL.Image.open(tmp_path / "a.gif") as gif:
        gif.seek(3)
        assert (
            gif.n_frames,
            gif.size,
            gif.info["duration"],
            gif.convert("RGB").getpixel((0, 0)),
        ) == (4, size, 80, (200, 120, 30))


def test_hdr_and_exr_skies_agree(data):
    hdr, exr = (read_linear(data / f"sky/venice_sunset_1k.{suffix}") for suffix in ("hdr", "exr"))
    assert hdr.max() > 100
    assert np.median(hdr / exr.clip(1e-6)) == pytest.approx(1, abs=0.02)  # RGBE has 8-bit mantissas
