import os
import shutil
import sys

import pytest
from hypothesis import HealthCheck, settings

import volfluid as vf
from benchmarks.data import FOLDER
from volfluid.cli.main import main
from volfluid.core import runtime
from volfluid.core.runtime import driver
from volfluid.renderers.api import registry
from volfluid.renderers.methods.mesh_raster.opengl import MISSING, has_opengl

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--kernels",
        default="cpu",
        help="cpu, debug (bounds checks), vulkan or cuda; a list gives one to each worker",
    )


class Kernels:
    """Where this process runs kernels, wherever their tensors are."""

    def __init__(self, config):
        modes = config.getoption("--kernels").split(",")
        if unknown := set(modes) - {"cpu", "debug", "vulkan", "cuda"}:
            raise pytest.UsageError(f"--kernels: {unknown.pop()} is not cpu, debug, vulkan or cuda")
        self.mode = modes[int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % len(modes)]
        self.hides_gpus = "cuda" not in modes

    def start(self):
        runtime.save_kernels()
        if self.mode == "debug":
            runtime.start(runtime.qd.cpu, debug=True)
        elif self.mode == "cuda":
            with driver.opened(runtime.select_device("cuda").index):
                runtime.start(runtime.qd.cuda)
        elif self.mode == "vulkan":
            try:
                runtime.start(runtime.qd.vulkan)
            except RuntimeError:
                pytest.skip("no Vulkan device; install mesa-vulkan-drivers")


def pytest_configure(config):
    if Kernels(config).hides_gpus:  # so that "auto" means the same on every machine
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_collection_modifyitems(config, items):
    """Leave out the tests that would only compare the CPU with itself."""
    if config.getoption("--kernels") == "cpu":
        idle = [i for i in items if any(m.kwargs.get("against_cpu") for m in i.iter_markers())]
        config.hook.pytest_deselected(items=idle)
        items[:] = [item for item in items if item not in idle]


@pytest.fixture(scope="session", autouse=True)
def kernels(request):
    (chosen := Kernels(request.config)).start()
    return chosen


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("VOLFLUID_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"no skip is allowed: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    if not FOLDER.is_dir():
        pytest.skip("needs public particle files, meshes and skies in the folder VOLFLUID_DATA")
    return FOLDER


@pytest.fixture(autouse=True)
def _no_plots(request, monkeypatch):
    """A report's plots take two seconds, so only the tests that ask for `plots` get them."""
    if "plots" not in request.fixturenames:
        monkeypatch.setattr("volfluid.report.page.plot", lambda *_, **__: None)


@pytest.fixture(autouse=True)
def _no_extensions():
    yield
    for registered in (registry.own_methods, registry.own_surfaces, registry.own_filters):
        registered.clear()


@pytest.fixture
def plots():
    """See `_no_plots`."""


@pytest.fixture
def egl():
    if not has_opengl():
        pytest.skip(MISSING)


@pytest.fixture
def command(monkeypatch, capfd, tmp_path):
    """Run `volfluid` in this process, in an empty folder. Return its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["volfluid", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capfd.readouterr()

    return run


@pytest.fixture(scope="session")
def dam():
    """The first second of a coarse dam break."""
    return list(
        vf.simulate(vf.load_scene("dam_break", {"fluid.spacing": 0.03, "time.duration": 1.0}))
    )


@pytest.fixture
def page():
    """A Chromium page. The test fails on a console error, or a request that leaves the machine."""
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    faults, local = [], ("file:", "data:", "blob:", "http://127.0.0.1:", "ws://127.0.0.1:")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--enable-unsafe-swiftshader", "--disable-quic"]
        )
        opened = browser.new_page(viewport={"width": 900, "height": 700})
        opened.set_default_timeout(120_000)
        opened.on(
            "console", lambda message: message.type == "error" and faults.append(message.text)
        )
        opened.on("pageerror", lambda error: faults.append(str(error)))
        opened.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        for event in ("request", "websocket"):
            opened.on(event, lambda sent: sent.url.startswith(local) or faults.append(sent.url))
        yield opened
        found = list(faults)
        browser.close()
    assert found == []
