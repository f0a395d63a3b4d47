import errno
import itertools
import shutil
import signal
import time
from pathlib import Path

import pytest

from tests.shapes import SMALL, contents, hoard, redone, start, times
from volfluid.core.runtime import save_kernels
from volfluid.pipeline.cache.manifest import Manifest

PICTURES = "--methods", "particles", "--size", "48x27", "--reference", "particles"
FOAMING = (
    "dam_break",
    *SMALL,
    "--set",
    "time.duration=0.6",
    "--set",
    "whitewater.enabled=true",
    "--set",
    "solid[0].density=500",
)


def test_a_change_redoes_only_what_it_affects(command, tmp_path):
    run, base = tmp_path / "run", ("compare", "dam_break", *SMALL, *PICTURES, "-o", "run")
    pictures = {"frames", "reference", "errors"}
    assert command(*base)[0] == 0
    for setting, stages in (
        ("time.fps=30", set()),
        ("camera.fov=50", pictures),
        ("solid[0].color=[0, 1, 0]", pictures),
        ("whitewater.enabled=true", pictures | {"whitewater"}),
        ("surface.level=0.4", pictures | {"meshes"}),
        ("fluid.viscosity=0.001", pictures | {"meshes", "whitewater", "particles", "checkpoint"}),
    ):
        before, base = times(run), (*base, "--set", setting)
        assert (command(*base)[0], redone(run, before)) == (0, stages), setting


def test_stale_frames_go_and_other_files_stay(command, tmp_path):
    command("compare", "dam_break", *SMALL, *PICTURES, "-o", "run")
    (tmp_path / "run/meshes/frame_0099.obj").write_text("mine")
    assert (
        command(
            "mesh", "dam_break", *SMALL, "--set", "fluid.spacing=0.08", "--frames", 1, "-o", "run"
        )[0]
        == 0
    )
    left = {name for name in times(tmp_path / "run") if "frame_" in name}
    assert left == {"particles/frame_0000.npz", "meshes/frame_0000.obj", "meshes/frame_0099.obj"}
    assert not (tmp_path / "run/compare.mp4").exists()


@pytest.mark.parametrize("name", ["scene.toml", "meshes/frame_0000.obj", "run.json"])
def test_a_file_that_is_not_ours_is_never_replaced(command, tmp_path, name):
    (path := tmp_path / "run" / name).parent.mkdir(parents=True)
    path.write_text("mine")
    assert (command("mesh", "dam_break", *SMALL, "-o", "run")[0], path.read_text()) == (2, "mine")


def test_bad_input_loses_nothing(command, tmp_path):
    command("mesh", "dam_break", *SMALL, "-o", "run")
    before = contents(tmp_path / "run")
    for fault in (
        ("--methods", "raymurch"),
        ("--frames", "99:"),
        ("--set", "liquid[0].box.min=[0, 0, 0.599]"),
    ):
        assert command("render", "dam_break", "-o", "run", *fault)[0] == 2
    assert contents(tmp_path / "run") == before


def test_a_run_does_not_replace_its_own_input(command, tmp_path):
    command("simulate", "dam_break", *SMALL, "-o", "run")
    before = contents(tmp_path / "run")
    assert (command("mesh", "run/particles", "-o", "run")[0], contents(tmp_path / "run")) == (
        2,
        before,
    )
    assert command("mesh", "run/particles", "-o", "other")[0] == 0


def test_two_runs_cannot_share_a_folder(command, tmp_path):
    with Manifest(tmp_path / "run").writing():
        status, _, err = command("simulate", "dam_break", *SMALL, "-o", "run")
    assert (status, "another run" in err) == (2, True)


@pytest.mark.parametrize(
    "source",
    [
        FOAMING,
        ("fountain", "--set", "fluid.spacing=0.04", "--set", "fluid.solver=wcsph"),
        ("smoke_plume", "--set", "smoke.cells=24"),
        ("dissolve", "--set", "dissolve.grid=16"),
        ("melt", "--set", "fluid.spacing=0.03"),
    ],
    ids=lambda source: source[0],
)
def test_a_simulation_goes_on_to_the_same_bytes(command, tmp_path, source):
    for folder, frames in (("whole", 12), ("parts", 9), ("parts", 12)):
        assert command("simulate", *source, "-o", folder, "--frames", frames)[0] == 0
    assert contents(tmp_path / "parts") == contents(tmp_path / "whole")


@pytest.mark.slow
def test_kills_and_ctrl_c_and_one_thread_change_no_byte(command, tmp_path):
    arguments = "compare", *FOAMING, *PICTURES, "-o"
    command(*arguments, "whole")
    save_kernels()  # or each process compiles them anew
    stops = [
        ("whitewater/frame_0003.npz", signal.SIGKILL),
        ("meshes/frame_0008.obj", signal.SIGINT),
        ("particles.mp4", signal.SIGKILL),
    ]
    for name, stop in stops:
        with start(*arguments, "cut", OMP_NUM_THREADS="1") as process:
            while not (tmp_path / "cut" / name).exists():
                assert process.poll() is None
                time.sleep(0.002)
            process.send_signal(stop)
            assert "Traceback" not in process.communicate()[1]
            assert process.returncode != 0
    assert command(*arguments, "cut")[0] == 0
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def test_a_disk_that_fills_at_any_write(command, tmp_path, monkeypatch):
    arguments = "compare", "dam_break", *SMALL, *PICTURES, "--frames", 2, "-o"
    command(*arguments, "whole")
    replace = Path.replace
    for room in itertools.count(0, 3):
        writes = itertools.count()

        def filling(path, target, writes=writes, room=room):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")
            return replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", filling)
            status, _, err = command(*arguments, room)
        if status == 0:
            break
        assert (status, "No space left" in err, command(*arguments, room)[0]) == (1, True, 0)
        assert contents(tmp_path / str(room)) == contents(tmp_path / "whole")
    assert room > 15


def test_a_run_that_diverges_keeps_its_frames(command, tmp_path):
    keys = "keyframes=[{time=0.1}, {time=0.3, translation=[0, -0.95, 0]}]"
    press = f"solid=[{{box={{min=[-1, 1, -1], max=[2, 3, 1]}}, {keys}}}]"
    status, _, err = command(
        "simulate", "dam_break", *SMALL, "--set", "time.duration=1", "--set", press
    )
    assert (status, "diverged at frame" in err, "moving solid" in err) == (1, True, True)
    assert len(list(tmp_path.glob("outputs/dam_break/particles/*"))) > 3


def test_a_run_folder_of_version_1_opens_whole(command, tmp_path):
    run = shutil.copytree(Path(__file__).parent / "run_v1", tmp_path / "run")
    before, stored = times(run), hoard(run / "meshes")
    assert command("mesh", "run")[0] == 0
    assert redone(run, before) == {"meshes"}  # since the splat has changed
    assert stored <= hoard(run)
    before = times(run)
    assert command("render", "run", "--methods", "particles", "--set", "time.duration=0.1")[0] == 0
    assert {
        name: times(run)[name] for name in before if "checkpoint" not in name
    }.items() <= before.items()
    assert (run / "frames/particles/frame_0003.png").is_file()
