"""Text reads the same in each encoding that people save it in, and names stay as they are typed."""

import itertools
import unicodedata

import numpy as np
import pytest

import volfluid as vf
from tests.shapes import block
from volfluid.core.text import decode
from volfluid.pipeline.outputs.probe_table import read_probes
from volfluid.pipeline.runs.opening import source_name

WORDS = (
    "µm",
    "°",
    "é",
    "ß",
    "Å",
    "m/s²",
    "René",
    "™",
    "½",
    "Größe",
    "–",
    "€",
    "“a”",
    "×",
    "ÿ",
    "Øre",
)
TABLES = (
    "{}",
    "x [{}],y,z\n1,2,3\n",
    "n;x;y;z\n{};0,5;1;2\n",
    "1 2 3\n" * 900 + "# {}",
    '<meta charset="koi8-r">{}',
    "# coding: cp1251 {}\n",
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_tables_are_decoded_exactly(encoding):
    texts = [table.format(word) for table, word in itertools.product(TABLES, WORDS)]
    assert [decode(text.encode(encoding)) for text in texts] == texts


def test_big_endian_utf_16_and_bytes_that_windows_lacks():
    assert decode("\ufeffx [µm]\r\n".encode("utf-16-be")) == "x [µm]\n"
    assert decode(b"\x81\xb5\r") == "\x81µ\n"


def test_an_empty_file_is_empty_text(caplog):
    assert (decode(b""), caplog.text) == ("", "")


def test_probes_are_named_in_any_script(command, tmp_path):
    names = [
        "दबाव",
        "ความดัน",
        "فشار\u200cها",
        unicodedata.normalize("NFD", "Größe"),
        'h, "top" [m]',
    ]
    np.save(tmp_path / "a.npy", block(4, 4, 4, spacing=0.1))
    probe = "[[probe]]\nname = '{}'\nkind = 'height'\nposition = [0.2, 0, 0.2]\n"
    (tmp_path / "a.toml").write_text("".join(map(probe.format, names)), encoding="utf-8")
    assert command("export", "a.npy", "--scene", "a.toml")[0] == 0
    assert list(read_probes(tmp_path / "outputs/a/probes.csv")) == ["time", *names]


@pytest.mark.parametrize("name", ["", "=1+1", "@a", "-a", "two\nlines", "a\x1b[31m"])
def test_a_probe_is_no_formula_and_has_one_line(name):
    with pytest.raises(vf.InputError, match="one line of text that starts with a letter"):
        vf.load_scene(None, {"probe": [{"name": name, "position": [0, 0, 0]}]})


def test_brackets_stay_in_a_files_name_but_not_in_a_globs(tmp_path):
    (tmp_path / "[bold]x[red].npy").touch()
    assert source_name(tmp_path / "[bold]x[red].npy") == "[bold]x[red]"
    assert source_name(tmp_path / "x_[0-9]*.npy") == "x"
