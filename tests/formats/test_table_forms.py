"""Particle tables and motion tables take the same forms, and give the values that were meant."""

import math

import numpy as np
import pytest

import volfluid as vf
from volfluid.core.units import degrees, metres, seconds, speed
from volfluid.formats.motion_tables import read_motion_table


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return tmp_path / "a.csv"

    return save


@pytest.fixture(params=["particles", "motion"])
def read_x(request, saved):
    """Read a column x, in a table of either kind. The cells of `extra` go into the column y."""

    def read(cells, delimiter, extra=("0", "0", "0")):
        first = "z" if request.param == "particles" else "time"
        rows = [(first, "x", "y"), *zip("012", cells, extra, strict=True)]
        quoted = [[f'"{cell}"' if delimiter in cell else cell for cell in row] for row in rows]
        path = saved("\n".join(map(delimiter.join, quoted)))
        if request.param == "particles":
            return vf.read_particles(path).positions[:, 0].tolist()
        return read_motion_table(path)[1][:, 0].tolist()

    return read


@pytest.mark.parametrize(
    ("cells", "delimiter", "values"),
    [
        (("400", "800", "1,250"), ",", [400, 800, 1250]),
        (("400", "800", "-1,250"), "\t", [400, 800, -1250]),
        (("400", "800", "1.250"), ";", [400, 800, 1250]),
        (("0.5", "1,251", "2,000.25"), ",", [0.5, 1251, 2000.25]),
        (("0,5", "1.251", "2.000,25"), ";", [0.5, 1251, 2000.25]),
        (("0.5", "800", "1,251"), ";", [0.5, 800, 1251]),
        (("4", "1,251", "1,250,000"), ",", [4, 1251, 1250000]),
        (("4", "1,251", "12,50,000"), ",", [4, 1251, 1250000]),
        (("4", "1\u202f250,5", "1\xa0000"), ";", [4, 1250.5, 1000]),
        (("4", "1'250.5", "1’000"), ";", [4, 1250.5, 1000]),
        (("400", "0,5", "1,250"), ",", [400, 0.5, 1.25]),
        (("400", "1400", "1,250"), ",", [400, 1400, 1.25]),
        (("0", "1,250", "2,500"), ";", [0, 1.25, 2.5]),
        (("0", "1.250", "2"), ",", [0, 1.25, 2]),
        (("0", "2.125", "150"), ",", [0, 2.125, 150]),
    ],
)
def test_thousands_are_read_where_the_file_settles_them(read_x, cells, delimiter, values):
    assert read_x(cells, delimiter) == values


def test_another_column_settles_the_decimal_mark(read_x):
    cells = "4", "8", "1,251"
    assert read_x(cells, ",", extra=("0", "0.5", "1")) == [4, 8, 1251]
    assert read_x(cells, ",", extra=("0", "0,5", "1")) == [4, 8, 1.251]


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [
        (("400", "800", "1,251"), ","),
        (("400", "800", "1,250"), ";"),
        (("400", "800", "1.250"), ","),
        (("400", "800", "1.251"), ";"),
        (("0", "50", "1,250"), "\t"),
        (("0.5", "2", "1,250"), ";"),
    ],
)
def test_thousands_that_the_file_leaves_open_are_refused(read_x, cells, delimiter):
    with pytest.raises(
        vf.InputError, match=r"line 4, column 'x': .* is 125\d if the \w+ separates"
    ):
        read_x(cells, delimiter)


def test_two_decimal_marks_are_refused(read_x):
    with pytest.raises(vf.InputError, match=r"line 2 .* point in '0.5', and line 3 .* '1,5'"):
        read_x(("0.5", "1,5", "2"), ";")


@pytest.mark.parametrize("row", ["1.250;2.500;13.125", "1,250;2,500;13,125", "1.250 2.500 13.125"])
def test_three_decimals_throughout_are_decimals(saved, row):
    assert vf.read_particles(saved(row)).positions.tolist() == [[1.25, 2.5, 13.125]]


@pytest.mark.parametrize("delimiter", ["\t", " ", "|"])
@pytest.mark.parametrize("header", ["", "x y z\n"])
def test_a_comma_and_three_digits_throughout_settle_nothing(saved, header, delimiter):
    text = f"{header}1,100 1,300 2,500\n".replace(" ", delimiter)
    with pytest.raises(vf.InputError, match="'1,100' is 1100 if the comma separates thousands"):
        vf.read_particles(saved(text))
    for row, first in (("0,500 1,000 1,000", 1.1), ("1,000 1,000 1,000,000", 1100)):
        path = saved(text + row.replace(" ", delimiter))
        assert vf.read_particles(path).positions[0, 0] == pytest.approx(first)


@pytest.mark.parametrize(
    "comment",
    ["units: kg, m, s", "m, s, kg", "run 3, mm, s", "mm, s, deg", "mm, ms, g", "diameter, mm"],
)
@pytest.mark.parametrize("table", ["# {}\nx,y,z\n1,2,3", "id,x,y,z\n# {}\n7,1,2,3"])
def test_a_comment_with_commas_is_no_row_of_units(saved, table, comment):
    frame = vf.Sequence(saved(table.format(comment)), overrides={"fluid.spacing": 1})[0]
    assert frame.particles.positions.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("gap", ["NA", "N/A", "#N/A", "null", "None"])
@pytest.mark.parametrize("delimiter", [",", " "])
def test_a_value_may_be_missing_in_a_column_that_is_not_needed(saved, gap, delimiter):
    text = f"x,y,z,p\n1,2,3,{gap}\n4,5,6,0.5\n".replace(",", delimiter)
    np.testing.assert_array_equal(vf.read_particles(saved(text)).attributes["p"], [np.nan, 0.5])
    with pytest.raises(vf.InputError, match="line 3, column 'y'"):
        vf.read_particles(saved(text.replace("5", gap, 1)))


@pytest.mark.parametrize(
    "text",
    [
        "# time in ms, positions in mm, angles in turns\ntime,x,rz\n0,0,0\n500,25.4,0.25\n",
        "# Units: in, ms, rev\ntime,x,rz\n0,0,0\n500,1,0.25\n",
        "# units: s, m, deg\ntime,x,rz\n0,0,0\n0.5,0.0254,90\n",
        "# Tank: dimensions in mm 600x300\ntime,x,rz\n0,0,0\n0.5,0.0254,90\n",
        "# run 3, mm, deg\ntime,x,rz\n0,0,0\n0.5,0.0254,90\n",
        "t (in s),x (in mm),rz\n0,0,0\n0.5,25.4,90\n",
        "TIME [MS],X [MM],RZ [DEG]\n0,0,0\n500,25.4,90\n",
        "note,t,x,rz,remarks\n,ms,mm,°,\nstart,0,0,0,\nend,500,25.4,90,stopped by hand\n",
        "Motion of x over time\n\ntime (s);x (inches);rz (turns)\n0;0;0\n0,5;1;0,25\n",
        f"time x rz\n# [µs] [cm] [rad]\n0 0 0\n500000 2.54 {math.pi / 2}\n",
        "time_ms,x_mm,rz_deg\n0,0,0\n500,25.4,90\n",
        "ms,mm,deg\ntime,x,rz\n0,0,0\n500,25.4,90\n",
        "Units: mm\ntime,x,rz\n0,0,0\n0.5,25.4,90\n",
        "Time;12\nlogger;7\ntime;x;rz\n0;0;0\n0.5;0.0254;90\n",
        "```csv\n,time,x,rz\n0,0,0,0\n1,0.5,0.0254,90\n```\n",
    ],
)
def test_motion_tables_as_people_save_them(saved, text):
    times, poses = read_motion_table(saved(text))
    assert times == pytest.approx([0, 0.5])
    assert poses == pytest.approx(np.array([[0] * 6, [0.0254, 0, 0, 0, 0, 90]]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,x [px]\n0,0\n", r"'x \[px\]' has an unknown unit"),
        ("time,x\ns,furlong\n0,0\n", r"'x \[furlong\]' has an unknown unit"),
        ("time,x\nframes,px\n0,0\n", "has an unknown unit"),
        ("time,x [s]\n0,0\n", "unknown unit"),
        ("# time in ms\ntime [s],x\n0,0\n", "two units of time"),
        ("time,x [mm]\ns,cm\n0,0\n", "'cm' in the row of units"),
        ("time,x,roll\n0,0,5°\n", "has a column 'roll'"),
        ("time,x\n0 s,0 mm\n1,2\n", "line 2, column 'time'.*unit in the header"),
        ("time,x,y\n0,0,\n", "'y' has no numbers"),
        ("what,time,x\na,0,1\nb,1,2\nTotal,2,3\n", "line 4 is a row of totals"),
    ],
)
def test_a_motion_table_that_cannot_be_trusted_is_refused(saved, text, cause):
    with pytest.raises(vf.InputError, match=cause):
        read_motion_table(saved(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,x,y,z\na,1,2,3\nb,4,5,6\nSum,5,7,9\n", "line 4 is a row of totals"),
        ("x,y,z\n#N/A,#N/A,#N/A\n1,2,3\n", "line 2, column 'x'"),
        ("x,y\n1.5,2\nx,y\n3.5,4\n", "line 3, column 'x'"),
        ("id x y z rho\n1 2 3 4 5\n2 3 4 5\n", "line 3, column 'rho'"),
        ("id x y z\nmm mm mm\n1 2 3 4\n", "3 units for 4 columns"),
        ("x [mm],y [px],z [mm]\n1,2,3\n", r"'y \[px\]' cannot be converted"),
        ("x,y,z\nmm,s,deg\n1,2,3\n", r"'y \[s\]' cannot be converted"),
        ("# positions in mm\nx [m],y [m],z [m]\n1,2,3\n", "two units of length"),
        ("x,y,z\n1,250,2,3\n", "no thousands separator"),
        ("t,id,x,y,z\n0,1,0,0,0\n0,2,1,0,0\n1,1,0,1,0\n1,2,1,1,0\n", r"input\.keep\.t=0"),
    ],
)
def test_a_particle_table_that_cannot_be_trusted_is_refused(saved, text, cause):
    with pytest.raises(vf.InputError, match=cause):
        vf.read_particles(saved(text))


def test_a_title_that_names_the_axes_is_no_header(saved):
    particles = vf.read_particles(saved("x y z data\nid x y z\n7 1 2 3\n"))
    assert (particles.positions.tolist(), particles.ids.tolist()) == ([[1, 2, 3]], [7])


def test_numbers_between_spaces_are_no_thousands_under_a_header_with_commas(saved):
    assert vf.read_particles(saved("# x,y,z\n1 250 300\n")).positions.tolist() == [[1, 250, 300]]


def test_a_row_of_units_leaves_the_other_columns_names(saved):
    particles = vf.read_particles(saved("k,x,y,z,density\n1,mm,mm,mm,kg/m3\n7,1,2,3,998\n"))
    assert (len(particles), list(particles.attributes)) == (1, ["k", "density"])


@pytest.mark.parametrize(
    ("read", "spellings", "value"),
    [
        (metres, ["um", "µm", "μm", "µm".upper(), "microns", "Micrometre"], 1e-6),
        (metres, ["Å", "\N{ANGSTROM SIGN}", "Angstroms", "Ångström"], 1e-10),
        (metres, ["ft", "feet", "FOOT"], 12 * 0.0254),
        (metres, ["MM", "millimeters", "㎜"], 1e-3),
        (seconds, ["ms", "msec", "Milliseconds"], 1e-3),
        (degrees, ["rad", "Radians"], 180 / math.pi),
        (speed, ["m/s", "m s-1", "ms^-1", "m·s⁻¹", "m/sec", "mps", "meters per second"], (1, 1)),
        (speed, ["mm/ms", "mm_ms"], (1e-3, 1e-3)),
        (speed, ["km/h", "kph"], (1000, 3600)),
    ],
)
def test_spellings_of_units(read, spellings, value):
    assert [read(spelling) for spelling in spellings] == [pytest.approx(value)] * len(spellings)


@pytest.mark.parametrize("header", ["x (east),y (north),z (up)", "x,y,z\nLänge,Breite,Höhe"])
def test_words_that_describe_the_axes_do_no_harm(saved, header):
    assert vf.read_particles(saved(f"{header}\n1,2,3\n")).positions.tolist() == [[1, 2, 3]]
