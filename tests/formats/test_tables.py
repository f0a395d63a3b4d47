import pytest

import volfluid as vf
from volfluid.core.text import decode

POSITIONS = [[0.5, 1.5, -2.25], [1000.0, 2.0, 3.0]]


@pytest.mark.parametrize(
    "text",
    [
        "X;Y;Z\r\n0,5;1,5;-2,25\r\n1000;2;3\r\n;;\r\n",
        "sep=;\nx;y;z;\n0.5;1.5;-2.25;\n\n1e3;2;3;",
        'My particles, take 2\n\n"Points:2","Points:0","Points:1"\n"-2,25","0,5","1,5"\n3,1000,2\n',
        "Time [s];Np\n0;2\n\nPos.x [m];Pos.y [m];Pos.z [m];Idp\n0.5;1.5;-2.25;7\n1000;2;3;8\n",
        "# x y z\n0.5,1.5,-2.25\n1000,2,3\n",
        "name\tx (m)\ty (m)\tz (m)\nRené\t0,5\t1,5\t−2,25\nb\t1000\t2\t3\n",
        "x, y, z\nm, m, m\n0.5, 1.5, -2.25\n1000, 2, 3\n",
        'note,x,y,z\n"two\nlines",0.5,1.5,-2.25\nb,1000,2,3\n',
        '[{"x": "0.5", "y": "1.5", "z": "-2.25"}, {"x": "1000", "y": "2", "z": "3"}]',
        "0,5 1,5 -2,25\n1000 2 3,0\n",
        "2\nwater\nO 0.5 1.5 -2.25\nO 1000 2 3\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tables_as_people_save_them(text, encoding, tmp_path):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    assert vf.read_particles(tmp_path / "table.csv").positions.tolist() == POSITIONS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,z\n0,5,1,5,2,5\n", "line 2 has 6 cells"),
        ("0,5,1,5,2,5\n", "6 unnamed columns"),
        ("1 0.5 0.5 0.5\n", "4 unnamed columns"),
        ("x;y;z\n1,000;0.5;2\n", "thousands"),
        ("x,y,z\n1,2,3\n1,,3\n", "line 3, column 'y'"),
        ("x,y,z\n1,2,3\n1,2\n", "line 3, column 'z'"),
        ("x,y,z\n1,2,nan\n", "not finite"),
        ("x,y,z\n1,2,3\n#N/A,2,3\n", "line 3, column 'x'"),
        ("[[1, 2, 3], [1, null, 3]]", "entry 1: expected a number, got None"),
        ("// mine\n[[1, 2, 3]]", "not valid JSON"),
        ("x,y,z,X\n1,2,3,4\n", "two columns"),
        ("a,b,c,d\n1,2,3,4\n", "no positions among a, b, c, d"),
    ],
)
def test_ambiguous_tables_name_the_cause(text, message, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(vf.InputError, match=message):
        vf.read_particles(tmp_path / "table.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["™", "½,m/s²", "coding:cp1252 é", "1\n" * 900 + "ß"], ids=len)
def test_text_that_looks_like_no_language_is_decoded_exactly(encoding, text):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("text", "position", "velocity"),
    [
        ("x,y,vx,vy\n1,2,3,4\n", [1, 2, 0], [3, 4, 0]),
        ("Plot of x y for run seven\nX [m];Z [m];u;w\n1;2;3;4\n", [1, 0, 2], [3, 0, 4]),
        ("x y z u v\n1 2 0 3 4\n", [1, 2, 0], [3, 4, 0]),
        ("# x y\nx,y,z\n1,2,3\n", [1, 2, 3], None),
        ("1.0 2.0\n3.0 4.0\n", [1, 2, 0], None),
    ],
)
def test_two_dimensions(text, position, velocity, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    particles = vf.read_particles(tmp_path / "a.csv")
    assert particles.positions[0].tolist() == position
    assert (
        particles.velocities if velocity is None else particles.velocities[0].tolist()
    ) == velocity


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2\n\nO 0 0 0\nH 1 0 0\n" * 2, "molecular XYZ"),
        ("2\nAtoms. Timestep: 0\n1 0 0 0\n1 1 0 0\n" * 2, "molecular XYZ"),
        ("time,energy\n0.1,2.5\n", "no positions among time, energy"),
        ("0,5\n1,5\n", "no particle format"),
        ("v 0 0 0\nv 1 0\n", "line 2: expected three numbers"),
        ('<?xml version="1.0"?><case/>', "neither VTK nor XDMF"),
        ('<VTKFile type="ImageData"/>', "ImageData, and no particles"),
    ],
)
def test_a_refusal_names_what_the_file_is(text, cause, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(vf.InputError, match=cause):
        vf.read_particles(tmp_path / "a.txt")
