import pytest

import volfluid as vf
from volfluid.formats.particles.sequences import find_frames, steps_from_first


def _found(folder, *names, source=""):
    for name in names:
        (folder / name).touch()
    return find_frames(str(folder / source))


def test_natural_order_and_own_numbers(tmp_path):
    entries = _found(tmp_path, "v2_f10.vtk", "v2_f9.vtk", "v2_f1001.vtk", "README.md")
    assert [entry.number for entry in entries] == [9, 10, 1001]


def test_times_in_names(tmp_path):
    entries = _found(tmp_path, "t0.5.csv", "t0.25.csv", "t1.0.csv")
    assert [entry.path.name for entry in entries] == ["t0.25.csv", "t0.5.csv", "t1.0.csv"]


def test_gaps_are_reported_and_keep_their_time(tmp_path, caplog):
    assert steps_from_first(_found(tmp_path, "f0.ply", "f10.ply", "f40.ply")) == [0, 1, 4]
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
