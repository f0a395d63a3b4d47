"""Every kind of `FrameSource` serves the same commands."""

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import block, contents
from volfluid.pipeline.commands import exporting, simulating
from volfluid.pipeline.commands.info import describe
from volfluid.pipeline.request import Request

FALLING = np.stack([block(4, 4, 4, spacing=0.05) - [0, 0.01 * k, 0] for k in range(3)])
COARSE = {"fluid.spacing": 0.1, "time.duration": 0.07}


def in_memory():
    return [vf.Particles(positions) for positions in FALLING]


@pytest.fixture(params=["simulation", "files", "memory", "stored run"])
def any_request(request, tmp_path):
    """A request for a source of three frames, with a run folder to write."""
    output = tmp_path / "run"
    if request.param == "simulation":
        return Request("dam_break", output, overrides=COARSE)
    if request.param == "memory":
        return Request(in_memory(), output)
    if request.param == "files":
        np.save(tmp_path / "all.npy", FALLING)
        return Request(tmp_path / "all.npy", output)
    simulating.simulate(Request("dam_break", tmp_path / "home", overrides=COARSE, frames="2"))
    return Request(tmp_path / "home", output)


def test_a_run_folder_holds_the_frames_that_a_sequence_gives(any_request):
    given = vf.Sequence(any_request.source, overrides=any_request.overrides)
    simulating.simulate(any_request)
    stored = vf.Sequence(any_request.output)

    assert len(stored) == 3
    assert stored.scene == given.scene
    for ours, theirs in zip(stored, given, strict=True):
        assert (ours.number, ours.time) == (theirs.number, theirs.time)
        assert torch.equal(ours.particles.positions, theirs.particles.positions.double())


def test_a_description_is_of_the_first_frame(any_request):
    first = vf.Sequence(any_request.source, overrides=any_request.overrides)[0].particles
    description = describe(any_request)
    assert description["count"] == len(first)
    assert description["max"] == pytest.approx(first.positions.amax(0).tolist())


def test_frames_in_memory_give_the_meshes_that_their_files_give(tmp_path):
    np.save(tmp_path / "all.npy", FALLING)
    exporting.mesh(Request(tmp_path / "all.npy", tmp_path / "from_files"), "obj")
    exporting.mesh(Request(in_memory(), tmp_path / "from_memory"), "obj")
    assert contents(tmp_path / "from_memory/meshes") == contents(tmp_path / "from_files/meshes")


def test_frames_that_changed_in_place_are_stored_anew(tmp_path):
    frames = [vf.Particles(torch.tensor(positions)) for positions in FALLING]
    request = Request(frames, tmp_path / "run")
    simulating.simulate(request)
    frames[1].positions[0, 0] += 0.001
    simulating.simulate(request)
    assert torch.equal(vf.Sequence(request.output)[1].particles.positions, frames[1].positions)
