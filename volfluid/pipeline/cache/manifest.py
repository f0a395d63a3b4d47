"""The manifest: which files in a run folder are volfluid's, and what each was made from.

A file is claimed before it is written and recorded after, in a journal that survives a kill. Its
record holds the cache keys of its inputs and a hash of its content. A file that is replaced moves
to previous/NNN/, from where it can come back. Only `clean` deletes a finished file, and a file
that was never claimed is never touched.
"""

import contextlib
import enum
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from volfluid.core.errors import InputError, VolfluidError, log
from volfluid.core.options import option
from volfluid.formats.files import PARTIAL, file_digest, name_within
from volfluid.pipeline.cache import disk, salvage
from volfluid.pipeline.keys.digests import changed_key, matches
from volfluid.pipeline.keys.names import CacheKeys, KeyName
from volfluid.pipeline.layout import manifest_file
from volfluid.pipeline.layout.paths import (
    ASSETS,
    CHECKPOINT,
    JOURNAL_FILE,
    LOCK_FILE,
    MANIFEST_FILE,
    OTHER_FOLDER,
    PREVIOUS,
    SCENE_FILE,
    KeptPath,
    split_kept,
)
from volfluid.pipeline.layout.records import (
    SOLVER_VERSION_NOTE,
    FileRecord,
    ManifestContent,
    Notes,
    RunRecord,
    Setup,
)
from volfluid.pipeline.migrations.manifests import migrate

_PARTIAL_NAME = re.compile(rf"{PARTIAL}\d+-(?P<final_name>.+)")


class MoveReason(enum.Enum):
    """Why a file went to previous/, if not because one of its cache keys changed."""

    EDITED = enum.auto()  # or damaged
    UNFINISHED = enum.auto()  # it was claimed, and never recorded
    REPLACED = enum.auto()  # a newer file takes its name


MoveCause = KeyName | MoveReason


class MovedFile(NamedTuple):
    """A file that went to previous/."""

    size: int  # bytes
    cause: MoveCause


def is_run_folder(folder: Path) -> bool:
    """Tell whether a folder has a manifest, or has lost one that can be rebuilt."""
    if (folder / MANIFEST_FILE).is_file():
        return True
    return (folder / LOCK_FILE).is_file() and salvage.has_frames(folder)


class Manifest:
    """The only owner of a run folder's records. The folder may not exist yet.

    Any method may be used to ask about files. Those that change something need `writing`.

    Attributes:
        is_damaged: whether run.json could not be read, so that the files' names stand in for it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._moves: dict[str, MovedFile] = {}  # by path in previous/, until `take_moves`
        self._generation: str | None = None  # in previous/, to which this object moves files
        self._setup_key: str | None = None  # of the files that this object records
        self._read()

    # Reading and saving

    def _read(self) -> None:
        """Forget what is in memory, and read the folder."""
        self.is_damaged = False
        self._obsolete_files: list[Path] = []
        self._content = self._load() if is_run_folder(self.folder) else ManifestContent()
        self._files = self._content.files
        self._run_as_read = self._content.run

        self._subfolders: dict[Path, Path] | None = None  # see `name_of`
        self._kept_versions: dict[str, list[str]] = defaultdict(list)  # of each name, oldest first
        for kept in self.kept_names():
            self._kept_versions[split_kept(kept).name].append(kept)

    def _load(self) -> ManifestContent:
        """Return run.json with its journal, in the current format. If it is damaged, rebuild it."""
        content = manifest_file.read_manifest(self.folder)
        if content is not None:
            journalled, is_whole = manifest_file.read_journal(self.folder / JOURNAL_FILE)
            guessed = {} if is_whole else salvage.records_by_name(self.folder)
            content.files = guessed | content.files | journalled
            self._obsolete_files = migrate(content, self.folder)
            if content.run and content.run.setup:  # which run.json holds only once
                content.setups[content.run.setup.key] = content.run.setup
            return content

        if not salvage.has_frames(self.folder):
            path = self.folder / MANIFEST_FILE
            raise InputError(f"{path}: not volfluid's record of a run; " + OTHER_FOLDER)
        self.is_damaged = True
        return salvage.rebuilt_manifest(self.folder)

    @contextlib.contextmanager
    def locked(self, *, allow_full_disk: bool = False) -> Iterator[None]:
        """Hold the folder against other runs, and read it again. Nothing is saved."""
        with disk.folder_lock(self.folder, allow_full_disk=allow_full_disk):
            self._read()
            yield

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the folder against other runs, and save the manifest at the end."""
        with self.locked():
            if self.is_damaged:
                log.warning(f"{self.folder / MANIFEST_FILE}: is damaged or missing, and is rebuilt")
                self.set_aside(MANIFEST_FILE, None, copy=True)
            self.delete_partial_files()
            self.save()
            try:
                yield
                self.delete_partial_files()
            finally:
                with contextlib.suppress(VolfluidError):  # on a full disk the journal stays
                    self.save()

    def save(self) -> None:
        manifest_file.write_manifest(self.folder, self._content)
        for path in self._obsolete_files:
            path.unlink(missing_ok=True)

    def _journal(self, name: str, record: FileRecord | None) -> None:
        manifest_file.append_to_journal(self.folder, {name: record})
        self._files[name] = record

    # The run as a whole

    @property
    def run(self) -> RunRecord | None:
        """What is known about the run as a whole, or None if no command has begun its work."""
        return self._content.run

    def set_run(self, run: RunRecord) -> None:
        self._content.run = run

    def run_before(self, generation: str) -> RunRecord | None:
        """Return the run as it was before a generation in previous/ was filled, if it is known."""
        return self._content.previous.get(generation)

    def header_text(self) -> str:
        """Return all that run.json would say besides its list of files."""
        return json.dumps(manifest_file.header_data(self._content))

    # Asking about files

    def names(self, start: str = "") -> list[str]:
        """Return the recorded or claimed files whose names have this `start`."""
        return [name for name in self._files if name.startswith(start)]

    def output_names(self) -> list[str]:
        """Return the results that are in place, and not in previous/."""
        return [name for name in self._files if not name.startswith((PREVIOUS, ASSETS, SCENE_FILE))]

    def kept_names(self) -> list[str]:
        """Return the files in previous/, the oldest first."""
        return sorted(self.names(PREVIOUS), key=lambda kept: int(split_kept(kept).generation))

    def record_of(self, name: str) -> FileRecord | None:
        return self._files.get(name)

    def is_unfinished(self, name: str) -> bool:
        """Tell whether a file was claimed, and never recorded."""
        return name in self._files and self._files[name] is None

    def cache_keys(self, name: str) -> CacheKeys:
        record = self._files.get(name)
        return record.stamps if record else {}

    def notes(self, name: str) -> Notes:
        """Return what was noted when the file was made, if it was."""
        record = self._files.get(name)
        return record.notes if record else {}

    def notes_under(self, name: str, cache_keys: CacheKeys) -> Notes:
        """Return the notes of the version that was made under these keys, here or in previous/."""
        for version in (name, *self._kept_versions.get(name, ())):
            if self._was_made_under(version, cache_keys):
                return self.notes(version)
        return {}

    def solver_version_of(self, name: str) -> int | None:
        """Return the version of the solver that made a stored frame, if that is known."""
        version: int | None = self.notes(name).get(SOLVER_VERSION_NOTE)
        return version

    def setup_of(self, name: str) -> Setup | None:
        """Return the settings that a file was made with, if they are known."""
        record = self._files.get(name)
        if record is None or record.setup is None:
            return None
        return self._content.setups.get(record.setup)

    def name_of(self, path: Path) -> str | None:
        """Return the name of a file in the folder, if volfluid wrote it."""
        if self._subfolders is None:  # by their real paths: frames/ may be a link to another disk
            parents = {Path(name).parent for name in self._files}
            self._subfolders = {(self.folder / parent).resolve(): parent for parent in parents}

        path = path.resolve()
        name: str | None
        if path.parent in self._subfolders:
            name = (self._subfolders[path.parent] / path.name).as_posix()
        else:
            name = name_within(path, self.folder)
        return name if name in self._files or name == MANIFEST_FILE else None

    def link_to(self, name: str) -> Path | None:
        """Return the symbolic link within the folder through which a file is reached, if any."""
        path = self.folder
        for part in Path(name).parts:
            path = path / part
            if path.is_symlink():
                return path
        return None

    def is_intact(self, name: str) -> bool:
        """Tell whether a file is there, with the content that volfluid gave it."""
        record = self._files.get(name)
        path = self.folder / name
        if record is None or record.is_edited or not path.is_file():
            return False
        if name.endswith(CHECKPOINT):  # which is rewritten for every frame, under one record
            return True
        if record.status == disk.status_of(path):
            return True

        is_same = file_digest(path) == record.sha256 if record.sha256 else disk.looks_complete(path)
        if is_same:  # it was only copied or touched, and need not be hashed again
            status = disk.status_of(path)
            self._files[name] = replace(record, sha256=file_digest(path), status=status)
        return is_same

    def _was_made_under(self, name: str, cache_keys: CacheKeys) -> bool:
        record = self._files.get(name)
        if record is None or record.stamps.keys() != cache_keys.keys():
            return False
        return changed_key(record.stamps, cache_keys) is None

    def has(self, name: str, cache_keys: CacheKeys) -> bool:
        """Tell whether a file is intact, and was made under exactly these keys."""
        return self._was_made_under(name, cache_keys) and self.is_intact(name)

    def require_free(self, name: str) -> None:
        """Refuse a name under which the folder has a file that is not volfluid's."""
        if name not in self._files and (self.folder / name).exists():
            raise InputError(
                f"{self.folder / name}: volfluid did not write it and will not replace it; move "
                "it, or choose another folder with " + option("output")
            )

    # Making files

    def use_setup(self, setup: Setup) -> None:
        """Say which settings the files have that are recorded or confirmed from now on."""
        self._setup_key = setup.key
        self._content.setups[self._setup_key] = setup

    def confirm(self, name: str) -> None:
        """Note that the setup in use would make the same file."""
        record = self._files.get(name)
        if record and self._setup_key:
            self._files[name] = replace(record, setup=self._setup_key)

    def adopt_keys(self, cache_keys: CacheKeys) -> None:
        """Replace each key of an earlier format that still holds by the current one."""
        for name, record in self._files.items():
            if record is None:
                continue
            adopted = {
                key_name: cache_keys[key_name]
                for key_name, stored in record.stamps.items()
                if matches(stored, cache_keys.get(key_name))
            }
            self._files[name] = replace(record, stamps=record.stamps | adopted)

    def has_or_takes_back(self, name: str, cache_keys: CacheKeys) -> bool:
        """As `has`, but take the file back from previous/ if it is there."""
        if self.has(name, cache_keys):
            return True
        for kept in self._kept_versions.get(name, ()):
            if self.has(kept, cache_keys):
                self.claim(name)
                self.take_back(kept)
                return True
        return False

    def claim(self, name: str, *, copy: bool = False) -> None:
        """Announce that a file is about to be written. The one that is there goes to previous/.

        With `copy` that one also stays until it is replaced, and is reported only if it was edited.
        """
        self.require_free(name)
        cause = None if copy else MoveReason.REPLACED
        if self._files.get(name) and not self.is_intact(name):
            cause = MoveReason.EDITED
        self.set_aside(name, cause, copy=copy)
        self._journal(name, None)

    def record(
        self,
        name: str,
        cache_keys: CacheKeys,
        notes: Notes | None = None,
        *,
        sha256: str | None = None,
    ) -> None:
        """Note that a claimed file has been written. A writer that has its hash may give it."""
        path = self.folder / name
        sha256 = sha256 or file_digest(path)
        status = disk.status_of(path)
        self._journal(
            name, FileRecord(dict(cache_keys), notes or {}, sha256, status, self._setup_key)
        )
        self._delete_spare_copies(name, sha256)

    def write(
        self, name: str, cache_keys: CacheKeys, writer: Callable[[Path], Notes | None]
    ) -> None:
        """Claim a file, let `writer` write it, and record it with the notes that this returns."""
        self.claim(name)
        notes = writer(self.folder / name)
        self.record(name, cache_keys, notes)

    def _delete_spare_copies(self, name: str, sha256: str) -> None:
        """Delete versions in previous/ that equal a new file, and stand for no other settings."""
        for kept in list(self._kept_versions.get(name, ())):
            record = self._files[kept]
            if record is None or record.sha256 != sha256:
                continue
            move = self._moves.get(kept)
            was_just_replaced = move is not None and move.cause == MoveReason.REPLACED
            is_spare = was_just_replaced or not record.stamps
            if is_spare and self.is_intact(kept) and not self.link_to(kept):
                self.delete(kept)
                if was_just_replaced:
                    del self._moves[kept]

    # Moving files to previous/ and back

    def set_aside(self, name: str, cause: MoveCause | None, *, copy: bool = False) -> None:
        """Move or `copy` a file to previous/, if it is there. With a `cause`, that is reported."""
        path = self.folder / name
        if not path.is_file():
            return

        is_intact = self.is_intact(name)
        record = self._files.get(name)
        if record is None:  # with no keys, it is never taken for a current file
            record = FileRecord({}, {}, file_digest(path), disk.status_of(path))
        elif not is_intact:
            record = replace(record, is_edited=True)

        kept = self._journal_as_kept(name, record)
        if copy:
            disk.copy_with_times(path, self.folder / kept)
        else:
            self._rename(name, kept)
        self._kept_versions[name].append(kept)
        if cause is not None:
            self._moves[kept] = MovedFile((self.folder / kept).stat().st_size, cause)

    def _journal_as_kept(self, name: str, record: FileRecord) -> str:
        """Choose a file's path in previous/, and note it there before the file is moved."""
        generation = self._generation
        # A second version of one file within one command needs a second generation.
        if generation is None or str(KeptPath(generation, name)) in self._files:
            generation = self._next_generation()
        is_new = generation != self._generation or generation not in self._content.previous
        self._generation = generation

        kept = str(KeptPath(generation, name))
        self._journal(kept, record)
        if is_new:
            self._content.previous[generation] = self._run_as_read
            self.save()
        return kept

    def _next_generation(self) -> str:
        on_disk = (path.name for path in self.folder.glob(f"{PREVIOUS}*"))
        recorded = (split_kept(kept).generation for kept in self.names(PREVIOUS))
        numbers = [int(name) for name in (*on_disk, *recorded) if name.isdecimal()]
        return f"{max(numbers, default=0) + 1:03d}"

    def take_back(self, kept: str) -> None:
        """Move a file from previous/ to its place, which must be free or claimed."""
        name = split_kept(kept).name
        self._journal(name, self._files[kept])
        self._rename(kept, name)

    def take_moves(self) -> dict[str, MovedFile]:
        """Return what has gone to previous/ since the last call and is still there, by its path."""
        moves = {kept: move for kept, move in self._moves.items() if self.record_of(kept)}
        self._moves = {}
        return moves

    def _rename(self, name: str, new_name: str) -> None:
        """Move a file whose record under the `new_name` is in the journal."""
        try:
            disk.move(self.folder / name, self.folder / new_name)
        except OSError as error:
            raise VolfluidError(
                f"{self.folder / name}: cannot be moved to {new_name}: {error.strerror}; free some "
                "space, or " + OTHER_FOLDER
            ) from None
        self._forget(name)

    # Deleting

    def _forget(self, name: str) -> None:
        """Drop the record of a file that is gone, and the folders that it leaves empty."""
        del self._files[name]
        if name.startswith(PREVIOUS):
            with contextlib.suppress(ValueError):
                self._kept_versions[split_kept(name).name].remove(name)
        with contextlib.suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (self.folder / parent).rmdir()

    def forget_missing(self) -> None:
        """Drop the records of files that are gone, unless they are on a disk that is away."""
        for name in self.names():
            if not (self.folder / name).is_file():
                link = self.link_to(name)
                if link is None or link.exists():
                    self._forget(name)

    def delete_partial_files(self) -> None:
        """Delete what killed writers left under the temporary names of claimed files."""
        ours = {MANIFEST_FILE, *self._files}
        for subfolder in {Path(name).parent for name in ours}:
            for partial in (self.folder / subfolder).glob(f"{PARTIAL}*"):
                match = _PARTIAL_NAME.fullmatch(partial.name)
                if match and (subfolder / match["final_name"]).as_posix() in ours:
                    partial.unlink(missing_ok=True)

    def delete(self, name: str) -> int:
        """Delete a file for good, and return its size in bytes."""
        path = self.folder / name
        try:
            size = path.stat().st_size
            path.unlink()
        except OSError as error:
            raise VolfluidError(f"{path}: cannot be deleted: {error.strerror}") from None
        self._forget(name)
        return size


def manifest_of(folder: Path) -> Manifest:
    """Return the manifest of a folder that must be a run folder already."""
    if not is_run_folder(folder):
        raise InputError(f"{folder}: not a run folder; make one with 'volfluid compare SOURCE'")
    return Manifest(folder)
