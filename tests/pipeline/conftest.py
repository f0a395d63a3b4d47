import shutil

import pytest

from tests.pipeline.cache.folders import COMPARED
from tests.shapes import SMALL


@pytest.fixture
def ok(command):
    def run(*arguments):
        status, _, err = command(*arguments)
        assert status == 0, err
        return err

    return run


@pytest.fixture
def run(ok, tmp_path, tmp_path_factory):
    """A copy of a finished comparison, which is made once."""
    if not (made := tmp_path_factory.getbasetemp() / "finished").exists():
        ok("compare", "dam_break", *SMALL, *COMPARED, "-o", made)
    return shutil.copytree(made, tmp_path / "run")
