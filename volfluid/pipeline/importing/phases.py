"""Find a frame's files, where `[[input.phase]]` gives each liquid a sequence of its own."""

import glob
from collections.abc import Callable
from pathlib import Path

from volfluid.core.errors import InputError
from volfluid.formats.files import file_identity
from volfluid.formats.input_file import ReadOptions
from volfluid.formats.particles.numbering import SequenceEntry
from volfluid.formats.particles.sequences import find_frames
from volfluid.scene.mixing import with_own_materials
from volfluid.scene.schema import Scene
from volfluid.scene.tables.fields import files_of
from volfluid.scene.tables.files import InputTable
from volfluid.scene.tables.materials import SourceOpticsTable

SkipFile = Callable[[Path], object]  # returns something true for a file that is to be left out


def import_settings(scene: Scene) -> InputTable:
    """Return `[input]` without the phases' looks, which a finished run may change."""
    return with_own_materials(scene, lambda _: SourceOpticsTable()).input


class PhaseFiles:
    """Finds the files of a sequence. It lists a folder again only when that has changed.

    Attributes:
        selection: the part of a file to read, and the folder that its links must stay in.
    """

    def __init__(self, settings: InputTable) -> None:
        self.selection = ReadOptions(settings.group, Path(settings.root) if settings.root else None)
        self._patterns = [phase.files for phase in settings.phase]  # None for a phase without
        self._listings: dict[tuple[Path, object], dict[int, SequenceEntry]] = {}

    @property
    def has_patterns(self) -> bool:
        """Whether any phase has files of its own."""
        return any(self._patterns)

    def frames(self, source: str, skip: SkipFile = lambda _: False) -> list[SequenceEntry]:
        """Return the frames that `source` names. The files of other phases follow from these.

        One phase's files add to what a folder holds besides. Two or more are all that it gives.
        """
        folder = Path(source).expanduser()
        patterns = [pattern for pattern in self._patterns if pattern]
        if not (patterns and folder.is_dir()):
            return find_frames(source, self.selection, skip)

        first_phase = list(self._matching(patterns[0], folder).values())
        if len(patterns) > 1:
            return first_phase

        taken = {entry.path for entry in first_phase}
        similar = folder.rglob(f"*{first_phase[0].path.suffix}")
        if not any(path.is_file() and path not in taken for path in similar):
            return first_phase
        return find_frames(source, self.selection, lambda path: path in taken or skip(path))

    def of_each_phase(self, entry: SequenceEntry) -> list[SequenceEntry | None]:
        """Return each phase's own file for a frame, or None for a phase that has no `files`."""
        files: list[SequenceEntry | None] = []
        for pattern in self._patterns:
            if not pattern:
                files.append(None)
                continue
            frames = self._matching(pattern, entry.path.parent)
            if entry.number not in frames:
                raise InputError(
                    f"{entry.path}: no file of '{pattern}' has its number, {entry.number}; give "
                    "each phase a file for each frame"
                )
            files.append(frames[entry.number])
        return files

    def of_frame(self, entry: SequenceEntry) -> list[SequenceEntry]:
        """Return the distinct files that hold a frame's particles."""
        files = filter(None, [entry, *self.of_each_phase(entry)])
        return list({(file.path.resolve(), file.place): file for file in files}.values())

    def _matching(self, pattern: str, folder: Path) -> dict[int, SequenceEntry]:
        """Return a phase's frames by number. The `folder` is the source, or lies in it."""
        for root in (folder, folder.parent):
            frames = self._listing(root / pattern.replace("\\", "/"))
            if frames:
                return frames

        names = sorted(path.name for path in folder.iterdir())
        examples = ", ".join(dict.fromkeys(names[:1] + names[-1:]))
        raise InputError(
            f"input.phase: files = '{pattern}' matches nothing in {folder}, which has names such "
            f"as {examples}; let it match whole names"
        )

    def _listing(self, pattern: Path) -> dict[int, SequenceEntry]:
        if not pattern.parent.is_dir():
            return {}
        key = pattern, file_identity(pattern.parent)
        if key not in self._listings:
            self._listings[key] = {entry.number: entry for entry in self._find(pattern)}
        return self._listings[key]

    def _find(self, pattern: Path) -> list[SequenceEntry]:
        if not files_of(pattern):
            return []
        if pattern.is_file():
            return find_frames(str(pattern), self.selection)
        return find_frames(f"{glob.escape(str(pattern.parent))}/{pattern.name}", self.selection)
