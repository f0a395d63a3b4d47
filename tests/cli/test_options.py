"""A message names an option as Python does, and the command words it as a flag."""

import pickle

import pytest

from volfluid.cli.console import reporting
from volfluid.core.errors import InputError, OverrideError, log
from volfluid.core.options import Message, option, setting, with_flags


@pytest.mark.parametrize(
    ("named", "in_python", "as_flag"),
    [
        (option("size"), "size", "--size"),
        (option("size", (82, 48)), "size=(82, 48)", "--size 82x48"),
        (option("device", "cpu"), "device='cpu'", "--device cpu"),
        (option("views", 0), "views=0", "--views 0"),
        (option("output"), "output", "-o"),
        (setting("time.fps", 60), "time.fps=60", "--set time.fps=60"),
        (setting("input.up", "z"), "input.up=z", "--up z"),
    ],
)
def test_an_option_survives_pickling_and_a_new_place(named, in_python, as_flag):
    from_worker = pickle.loads(pickle.dumps(InputError("try " + named + " instead")))
    error = InputError("frame 3: " + from_worker.message)
    assert str(error) == f"frame 3: try {in_python} instead"
    assert with_flags(error.message) == f"frame 3: try {as_flag} instead"


def test_the_user_s_own_text_is_never_taken_for_an_option():
    text = "size={size} `size` %s --size"
    assert with_flags(Message("; ").join([text, option("size")])) == f"{text}; --size"


def test_an_override_s_error_says_which_argument_it_came_from():
    error = pickle.loads(pickle.dumps(OverrideError("time.fps: is wrong")))
    assert error.problem == "time.fps: is wrong"
    assert str(error) == "overrides: time.fps: is wrong"


def test_a_notice_is_worded_for_its_reader(capsys, caplog):
    with reporting():
        for _ in range(2):
            log.warning("100% is cropped; add " + option("size", (4, 3)))
    assert capsys.readouterr().err == "note: 100% is cropped; add --size 4x3\n"
    assert caplog.messages[0] == "100% is cropped; add size=(4, 3)"
