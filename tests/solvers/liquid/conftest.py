"""Marks the features that the FLIP solver does not have yet."""

import pytest

_LACKING = "capillary", "contacts", "free_solids", "mixing", "release", "thick"


@pytest.fixture(autouse=True)
def _expect_lacking_features(request):
    solver = getattr(request.node, "callspec", None) and request.node.callspec.params.get("solver")
    if solver == "flip" and request.path.stem.removeprefix("test_") in _LACKING:
        request.applymarker(pytest.mark.xfail(reason="flip lacks this feature"))
