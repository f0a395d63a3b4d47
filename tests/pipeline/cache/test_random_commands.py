"""Random commands, settings, typos, kills and edits against one run folder.

After each, no finished byte is gone, and each current file is what a fresh run would make, unless
it was edited or `info` lists it. No command moves a kind of file that it does not make.
VOLFLUID_EXAMPLES=100 makes it longer.
"""

import functools
import itertools
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tomli_w
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import volfluid as vf
from tests.shapes import block, hoard
from volfluid.pipeline.cache import manifest
from volfluid.pipeline.cache.cleaning import clean
from volfluid.pipeline.cache.restoring import restore
from volfluid.pipeline.commands import comparing, exporting, rendering, simulating
from volfluid.pipeline.commands.info import inventory
from volfluid.pipeline.layout import manifest_file
from volfluid.pipeline.request import Request
from volfluid.scene.loader import scene_data

START = {"fluid.spacing": 0.1, "time.duration": 0.07, "surface.cells_per_spacing": 1.0}
CHOICES = {
    "fluid.viscosity": [1e-6, 0.01],
    "time.duration": [0.04, 0.07, 0.1],
    "surface.level": [0.5, 0.4],
    "camera.fov": [35.0, 50.0],
    "mesh.decimate": [0.0, 0.1],
    "whitewater.enabled": [False, True],
}
SETTINGS = st.lists(st.sampled_from([(k, v) for k in CHOICES for v in CHOICES[k]]), max_size=2)
COMMANDS = {
    "simulate": simulating.simulate,
    "mesh": lambda request: exporting.mesh(request, "obj"),
    "render": lambda request: rendering.render(request, "png"),
    "compare": lambda request: comparing.compare(request, lambda *a: a[-1].touch()),
}
MAKES = {"simulate": [], "mesh": ["meshes"], "render": ["frames"], "compare": ["meshes", "frames"]}
CHECKED = "particles/*", "whitewater/*", "meshes/*", "frames/*/*"


class Killed(BaseException):
    """Nothing catches it, and nothing is written after it."""


def request(source, folder, size=(24, 16), **more):
    return Request(source, folder, methods=["particles"], size=size, reference="particles", **more)


def current(folder):
    paths = itertools.chain(*map(folder.glob, CHECKED))
    return {p.relative_to(folder): p.read_bytes() for p in paths if p.name.startswith("frame_")}


def write_frames(folder):
    folder.mkdir(exist_ok=True)
    for number in range(3):
        x = block(5, 4 + number, 5, spacing=0.1, jitter=0.1)
        np.savez(folder / f"f{number}.npz", positions=x, velocities=9 * x[::-1])
    return folder


@functools.cache
def fresh(scene, size, is_imported):
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name) / "scene.toml").write_text(scene)
        source, look = (write_frames(Path(name) / "in"), file) if is_imported else (file, None)
        for command in ("mesh", "render"):
            COMMANDS[command](request(source, Path(name) / "run", size, scene=look))
        return current(Path(name) / "run")


class RunFolder(RuleBasedStateMachine):
    @initialize(is_imported=st.booleans())
    def begin(self, is_imported):
        self.folder = Path(tempfile.mkdtemp()) / "run"
        self.files = write_frames(self.folder.parent / "in") if is_imported else None
        COMMANDS["compare"](request(self.files or "dam_break", self.folder, overrides=START))
        self.is_settled = True  # no kill or edit since the last whole command
        self.edits = set()
        self.unrecorded = set()  # edits of files that a kill left without a hash

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder.parent)

    def check(self, before, made=()):
        assert before <= hoard(self.folder)
        if self.is_settled:
            scene = tomli_w.dumps(scene_data(vf.load_scene(self.folder / "scene.toml")))
            size = tuple(manifest.Manifest(self.folder).run.size)
            listed = inventory(Request(self.folder))["other_settings"]
            expected = fresh(scene, size, bool(self.files))
            for path, content in current(self.folder).items():
                is_excused = content in self.edits or any(map(path.match, listed))
                if path.parts[0] in ("particles", *made) or not is_excused:
                    assert content == expected.get(path), path

    @rule(
        name=st.sampled_from(sorted(COMMANDS)),
        keys=SETTINGS,
        frames=st.sampled_from([None, "1", "1:"]),
        size=st.sampled_from([(24, 16), (36, 24)]),
        writes=st.none() | st.integers(0, 40),
    )
    def command(self, name, keys, frames, size, writes):
        """Run a command. It is killed before its next change once it has made so many `writes`."""
        before, count = hoard(self.folder), itertools.count()
        files, was_settled = current(self.folder), self.is_settled

        def mortal(plain):
            def call(*arguments, **keywords):
                if writes is not None and next(count) >= writes:
                    raise Killed
                return plain(*arguments, **keywords)

            return call

        with (
            mock.patch.object(Path, "replace", mortal(Path.replace)),
            mock.patch.object(Path, "rename", mortal(Path.rename)),
            mock.patch.object(
                manifest_file, "append_to_journal", mortal(manifest_file.append_to_journal)
            ),
        ):
            try:
                COMMANDS[name](
                    request(self.folder, None, size, overrides=dict(keys), frames=frames)
                )
                self.is_settled = True
            except Killed:
                self.is_settled = False
        self.check(before, MAKES[name])
        moved = {path.parts[0] for path, _ in files.items() - current(self.folder).items()}
        if was_settled and not moved & {"particles", "whitewater"}:
            assert moved <= set(MAKES[name])

    @precondition(lambda self: self.is_settled and any(self.folder.glob("previous/*/*")))
    @rule(index=st.integers(0, 99))
    def bring_back(self, index):
        generations = sorted(self.folder.glob("previous/*"))
        generation = generations[index % len(generations)]
        before, files = hoard(self.folder), current(generation)
        restore(self.folder, int(generation.name))
        assert files.items() <= current(self.folder).items()
        self.is_settled = False  # since files that a kill left may have come back
        self.check(before)

    @rule(keys=SETTINGS, typo=st.sampled_from(["render.color_by", "camera.fov", "fluid.spacng"]))
    def typo(self, keys, typo):
        before, files = hoard(self.folder), current(self.folder)
        with pytest.raises(vf.InputError):
            COMMANDS["render"](request(self.folder, None, overrides=dict(keys) | {typo: "nope"}))
        assert (hoard(self.folder), current(self.folder)) == (before, files)

    @precondition(lambda self: current(self.folder))
    @rule(index=st.integers(0, 99), cut=st.booleans())
    def edit(self, index, cut):
        name, content = sorted(current(self.folder).items())[index % len(current(self.folder))]
        edited = (content[:50] if cut else content) + b"# mine %d" % len(self.edits)
        (self.folder / name).write_bytes(edited)
        self.edits.add(edited)
        if manifest.Manifest(self.folder).record_of(name.as_posix()) is None:
            self.unrecorded.add(edited)
        self.is_settled = False

    @precondition(lambda self: self.files and self.is_settled)
    @rule(number=st.integers(0, 2), cut=st.booleans())
    def lose_a_source_file(self, number, cut):
        before, file = hoard(self.folder), self.files / f"f{number}.npz"
        COMMANDS["mesh"](request(self.folder, None))
        files = current(self.folder)
        file.write_bytes(file.read_bytes()[:99]) if cut else file.unlink()
        look = self.folder / "scene.toml"
        COMMANDS["mesh"](request(self.files, self.folder, None, scene=look))
        write_frames(self.files)
        assert files.items() <= current(self.folder).items()
        self.check(before)

    @rule()
    def clean(self):
        files, edits = current(self.folder), self.edits & hoard(self.folder)
        clean(self.folder)
        assert current(self.folder) == files
        assert hoard(self.folder / "previous") <= self.edits
        assert edits - self.unrecorded <= hoard(self.folder)


TestRunFolder = RunFolder.TestCase
TestRunFolder.settings = settings(
    max_examples=int(os.environ.get("VOLFLUID_EXAMPLES", "8")),
    stateful_step_count=20,
    phases=[Phase.generate],
)
