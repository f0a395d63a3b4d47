"""The pytest plug-in, which installing volfluid enables. It loads torch only when it is used."""

import hashlib
import itertools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from volfluid.metrics.images import ImageLike, ImageMetrics


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("volfluid").addoption(
        "--volfluid-update", action="store_true", help="store the pictures of volfluid_golden"
    )


def _file_name(test: str) -> str:
    """Return a name that any file system takes, and that no other test of the module has."""
    name = re.sub(r"\[(.*)\]$", r"-\1", test.replace("::", "."))
    if re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII):
        return name
    safe = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII)[:80]
    return f"{safe}-{hashlib.sha256(test.encode()).hexdigest()[:8]}"


@pytest.fixture
def volfluid_golden(request: pytest.FixtureRequest) -> Callable[..., "ImageMetrics"]:
    """Hold a picture to the one in golden/MODULE/TEST.png, beside the test's file."""
    from volfluid.metrics.assertions import assert_golden
    from volfluid.metrics.judging import LIQUID_FLIP, REGION_FLIP, Bounds

    folder = request.path.parent / "golden" / request.path.stem
    calls = itertools.count(1)
    name = _file_name(request.node.nodeid.partition("::")[2])

    def check(
        image: "ImageLike", *, liquid_flip: float = LIQUID_FLIP, region_flip: float = REGION_FLIP
    ) -> "ImageMetrics":
        __tracebackhide__ = True
        call = next(calls)
        path = folder / (f"{name}.png" if call == 1 else f"{name}.{call}.png")
        bounds = Bounds(liquid_flip=liquid_flip, region_flip=region_flip)
        update = request.config.getoption("--volfluid-update")
        return assert_golden(image, path, bounds, update=update)

    return check
