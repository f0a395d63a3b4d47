import numpy as np
import pytest

import volfluid as vf
from tests.shapes import block
from volfluid.formats.particles.sequences import find_frames, notice_gaps, steps_from_first


def _found(folder, *names, source=""):
    for name in names:
        (folder / name).touch()
    return find_frames(str(folder / source))


def test_natural_order_and_own_numbers(tmp_path):
    entries = _found(tmp_path, "v2_f10.vtk", "v2_f9.vtk", "v2_f1001.vtk", "README.md")
    assert [entry.number for entry in entries] == [9, 10, 1001]


@pytest.mark.parametrize(
    ("stems", "numbers"),
    [
        ("t0.25 t0.5 t1.0", [0, 1, 2]),
        ("t_1.0 t_1.25 t_1.5 t_1.75 t_2.0", range(5)),
        ("t_1.0 t_1.25 t_1.5 t_1.75", range(4)),
        ("f.0009.5 f.0010.0 f.0010.5 f.0011.0", range(4)),
        ("f.9 f.9.5 f.10", range(3)),
        ("t_0 t_5e-05 t_0.0001 t_1.5E-04", range(4)),
        ("t_9.000e-01 t_1.000e+00 t_1.100e+00", range(3)),
        ("t_-0.5 t_-0.25 t_0.0 t_0.25", range(4)),
        ("f.-010 f.-002 f.0000 f.0001", [-10, -2, 0, 1]),
        ("f_-2 f_-1", [-2, -1]),
        ("f-2 f-1 f0 f1", [-2, -1, 0, 1]),
        ("fluid-1 fluid-2 fluid-10", [1, 2, 10]),
        ("2026-01-05 2026-01-06", [5, 6]),
        ("take2.0009 take2.0010 take2.0011", [9, 10, 11]),
        ("take2.8 take2.9 take2.10", [8, 9, 10]),
        ("dp0.02_9 dp0.02_10", [9, 10]),
    ],
)
def test_numbers_in_names(tmp_path, stems, numbers):
    entries = _found(tmp_path, *(f"{stem}.csv" for stem in stems.split()))
    assert [(e.path.stem, e.number) for e in entries] == list(
        zip(stems.split(), numbers, strict=True)
    )


@pytest.mark.parametrize(
    ("names", "meant"),
    [
        ("a_1.vtk a_2.vtk paddle_1.obj paddle_2.obj", "a_1.vtk"),
        ("fluid_1.vtu fluid_2.vtu boundary_1.vtu boundary_2.vtu", "fluid_1.vtu"),
        ("a.xyz mesh_1.obj mesh_2.obj", "a.xyz"),
        ("notes.txt a_1.obj a_2.obj", "a_1.obj"),
        ("tank.obj out/a_1.vtk out/a_2.vtk", "a_1.vtk"),
    ],
)
def test_the_particles_are_told_from_what_lies_beside_them(tmp_path, names, meant):
    (tmp_path / "out").mkdir()
    assert _found(tmp_path, *names.split())[0].path.name == meant


def test_gaps_are_reported_and_keep_their_time(tmp_path, caplog):
    numbers = [entry.number for entry in _found(tmp_path, "f0.ply", "f10.ply", "f40.ply")]
    assert steps_from_first(numbers) == [0, 1, 4]
    notice_gaps(numbers)
    assert "between 10 and 40" in caplog.text


def test_several_sequences_are_listed(tmp_path):
    with pytest.raises(vf.InputError, match=r"body_1_\*.vtk' \(2\).*body_2_\*.vtk' \(2\)"):
        _found(tmp_path, "body_1_1.vtk", "body_1_2.vtk", "body_2_1.vtk", "body_2_2.vtk")
    assert len(_found(tmp_path, source="body_2_*.vtk")) == 2


def test_a_pvd_gives_the_order_and_the_times(tmp_path):
    sets = '<DataSet timestep="0.2" file="a.vtp"/><DataSet timestep="0.1" file="b.vtp"/>'
    (tmp_path / "all.pvd").write_text(
        f'<VTKFile type="Collection"><Collection>{sets}</Collection></VTKFile>'
    )
    assert [(entry.path.name, entry.time) for entry in _found(tmp_path)] == [
        ("b.vtp", 0.1),
        ("a.vtp", 0.2),
    ]


@pytest.mark.parametrize(
    ("time", "cause"), [("NaN", "got nan"), ('"n/a"', "got 'n/a'"), ("1,", "not valid JSON")]
)
def test_a_series_with_a_faulty_time(tmp_path, time, cause):
    (tmp_path / "a.series").write_text(f'{{"files": [{{"name": "a.vtk", "time": {time}}}]}}')
    with pytest.raises(vf.InputError, match=cause):
        _found(tmp_path, "a.vtk")


def test_gaps_are_reported_in_files_that_state_their_times(tmp_path, caplog):
    for number in (0, 1, 4):
        np.savez(tmp_path / f"f{number}.npz", positions=block(4, 4, 4), time=number / 10)
    assert [frame.time for frame in vf.Sequence(str(tmp_path))] == [0, 0.1, 0.4]
    assert "between 1 and 4" in caplog.text
