"""The manifest: which files in a run folder are volfluid's, and what each was made from.

A file is claimed before it is written and recorded after, in a journal that survives a kill. Its
record holds the cache keys of its inputs and a hash of its content. A file that is replaced moves
to previous/NNN/, from where it can come back. Only `clean` deletes a finished file, and a file
that was never claimed is never touched.
"""

import contextlib
import errno
import json
import re
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import filelock

from volfluid.core.errors import InputError, VolfluidError, log
from volfluid.formats.files import PARTIAL, file_digest, name_within, replacing
from volfluid.pipeline.cache import records, salvage
from volfluid.pipeline.cache.keys import CacheKeys, changed_key, digest
from volfluid.pipeline.cache.migrations import migrate
from volfluid.pipeline.cache.records import (
    ASSETS,
    LOCK_FILE,
    MANIFEST_FILE,
    PREVIOUS,
    Facts,
    Record,
    Setup,
    Stored,
)
from volfluid.pipeline.cache.records import SCENE_FILE as SCENE_FILE
from volfluid.pipeline.cache.store import CHECKPOINT
from volfluid.pipeline.outputs.work import Notes

_PNG_END = b"IEND\xaeB`\x82"
_DISK_FULL = errno.ENOSPC, errno.EDQUOT


class Moved(NamedTuple):
    """A file that went to previous/."""

    size: int
    cause: str  # the name of the cache key that changed, "edited", "unfinished" or "replaced"


def is_run_folder(folder: Path) -> bool:
    was_one = (folder / LOCK_FILE).is_file() and salvage.has_frames(folder)
    return was_one or (folder / MANIFEST_FILE).is_file()


def split_kept(kept: str) -> tuple[str, str]:
    """Split the path of a file in previous/ into its generation, such as "001", and its name."""
    _, generation, name = kept.split("/", 2)
    return generation, name


def _status(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _has_its_end(path: Path) -> bool:
    """Check what can be checked of a file that has no recorded hash."""
    if path.suffix == ".png":
        return path.read_bytes().endswith(_PNG_END)
    return path.suffix != ".npz" or zipfile.is_zipfile(path)


def _copy(path: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copy2(path, partial)


def _move(path: Path, target: Path) -> None:
    """Move a file, also between disks. `target` is never there in part, as with `shutil.move`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy(path, target)
        path.unlink()


class Manifest:
    """Reads the manifest of `folder`, which may not exist yet. Changes need `writing`.

    Attributes:
        moved: the files that this object has moved to previous/, by their paths there.
        is_damaged: whether run.json could not be read, so that the files' names stand in for it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.moved: dict[str, Moved] = {}
        self._generation = ""  # the folder in previous/ that it moves files to
        self._setup: str | None = None  # of the files that it records
        self._read()

    def _read(self) -> None:
        self.is_damaged = False
        self._obsolete: Path | None = None
        self._links: dict[Path, Path] | None = None
        self._stored = self._load() if is_run_folder(self.folder) else Stored()
        self._files = self._stored.files
        self._facts_before = dict(self.facts)
        self._earlier: dict[str, list[str]] = defaultdict(list)  # a name's versions in previous/
        for kept in self.kept_names():
            self._earlier[split_kept(kept)[1]].append(kept)

    def _load(self) -> Stored:
        if stored := records.read_manifest(self.folder):
            newer, is_whole = records.read_journal(self.folder / records.JOURNAL_FILE)
            guessed = {} if is_whole else salvage.records_by_name(self.folder)
            stored.files = guessed | stored.files | newer
            self._obsolete = migrate(stored, self.folder)
            return stored
        if salvage.has_frames(self.folder):
            self.is_damaged = True
            facts, files = salvage.salvaged(self.folder)
            return Stored(facts=facts, files=files)
        path = self.folder / MANIFEST_FILE
        raise InputError(f"{path}: not volfluid's record of a run; choose another -o")

    @property
    def facts(self) -> Facts:
        """What is known about the run as a whole."""
        return self._stored.facts

    @facts.setter
    def facts(self, facts: Facts) -> None:
        self._stored.facts = facts

    def facts_before(self, generation: str) -> Facts | None:
        """Return the facts from before a folder in previous/ was filled, if they were noted."""
        return self._stored.earlier_facts.get(generation)

    @contextlib.contextmanager
    def locked(self, *, on_full_disk: bool = False) -> Iterator[None]:
        """Hold the folder against other runs, and read it again. Nothing is saved.

        A lock file that cannot be made `on_full_disk` is done without, since nobody holds it.
        """
        lock = filelock.FileLock(self.folder / LOCK_FILE, timeout=0)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"{self.folder}: another run is using it; wait, or choose another -o"
            ) from None
        except OSError as error:
            if not (on_full_disk and error.errno in _DISK_FULL):
                raise InputError(
                    f"{self.folder}: cannot be written: {error.strerror}; choose another -o"
                ) from None
        try:
            self._read()
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the folder against other runs, and save the manifest at the end."""
        with self.locked():
            if self.is_damaged:
                log.warning(f"{self.folder / MANIFEST_FILE}: is damaged or missing, and is rebuilt")
                self.set_aside(MANIFEST_FILE, None, copy=True)
            self.sweep()
            self.save()
            try:
                yield
                self.sweep()
            finally:
                with contextlib.suppress(VolfluidError):  # on a full disk the journal stays
                    self.save()

    def sweep(self) -> None:
        """Delete what killed writers left under the temporary names of claimed files."""
        ours = {MANIFEST_FILE, *self._files}
        for folder in {Path(name).parent for name in ours}:
            for partial in (self.folder / folder).glob(f"{PARTIAL}*"):
                found = re.fullmatch(rf"{PARTIAL}\d+-(.+)", partial.name)
                if found and (folder / found[1]).as_posix() in ours:
                    partial.unlink(missing_ok=True)

    def save(self) -> None:
        records.write_manifest(self.folder, self._stored)
        if self._obsolete:
            self._obsolete.unlink(missing_ok=True)

    def text(self) -> str:
        """Return all that run.json would say besides its list of files."""
        return json.dumps(records.content_of(self._stored) | {"files": None})

    def _log(self, name: str, record: Record | None) -> None:
        records.append_to_journal(self.folder, {name: record})
        self._files[name] = record

    def names(self, start: str = "") -> list[str]:
        """Return the paths of the recorded or claimed files that have this `start`."""
        return [name for name in self._files if name.startswith(start)]

    def output_names(self) -> list[str]:
        """Return the paths of the results that are in place, and not in previous/."""
        return [name for name in self._files if not name.startswith((PREVIOUS, ASSETS, SCENE_FILE))]

    def kept_names(self) -> list[str]:
        """Return the paths of the files in previous/, the oldest first."""
        return sorted(self.names(PREVIOUS), key=lambda kept: int(split_kept(kept)[0]))

    def record_of(self, name: str) -> Record | None:
        return self._files.get(name)

    def notes(self, name: str) -> Notes:
        """Return what was noted when the file was made, if it was."""
        record = self._files.get(name)
        return record.notes if record else {}

    def notes_under(self, name: str, cache_keys: CacheKeys) -> Notes:
        """Return the notes of the version that was made under these keys, here or in previous/."""
        for version in (name, *self._earlier.get(name, ())):
            if self._was_made_under(version, cache_keys):
                return self.notes(version)
        return {}

    def cache_keys(self, name: str) -> CacheKeys:
        record = self._files.get(name)
        return record.stamps if record else {}

    def setup_of(self, name: str) -> Setup | None:
        """Return the settings that a file was made with, if they are known."""
        record = self._files.get(name)
        return self._stored.setups.get(record.setup or "") if record else None

    def use_setup(self, facts: Facts) -> None:
        """Say which settings the files have that are recorded or confirmed from now on."""
        if setup := records.setup_in(facts):
            self._setup = digest(setup)
            self._stored.setups[self._setup] = setup

    def confirm(self, name: str) -> None:
        """Note that the setup in use would make the same file."""
        if (record := self._files.get(name)) and self._setup:
            record.setup = self._setup

    def name_of(self, path: Path) -> str | None:
        """Return the name of a file in the folder, if volfluid wrote it."""
        if self._links is None:  # a folder such as frames/ may be a link to another disk
            parents = {Path(name).parent for name in self._files}
            self._links = {(self.folder / parent).resolve(): parent for parent in parents}
        path = path.resolve()
        if path.parent in self._links:
            name: str | None = (self._links[path.parent] / path.name).as_posix()
        else:
            name = name_within(path, self.folder)
        return name if name in self._files or name == MANIFEST_FILE else None

    def link_to(self, name: str) -> Path | None:
        """Return the symbolic link within the folder through which a file is reached, if any."""
        paths = (self.folder / part for part in [*reversed(Path(name).parents[:-1]), Path(name)])
        return next((path for path in paths if path.is_symlink()), None)

    def is_intact(self, name: str) -> bool:
        """Tell whether a file is there, with the content that volfluid gave it."""
        record = self._files.get(name)
        path = self.folder / name
        if record is None or record.is_edited or not path.is_file():
            return False
        if name.endswith(CHECKPOINT) or record.status == _status(path):
            return True
        if not (file_digest(path) == record.sha256 if record.sha256 else _has_its_end(path)):
            return False
        record.sha256 = file_digest(path)
        record.status = _status(path)
        return True

    def _was_made_under(self, name: str, cache_keys: CacheKeys) -> bool:
        record = self._files.get(name)
        if record is None or record.stamps.keys() != cache_keys.keys():
            return False
        return not changed_key(record.stamps, cache_keys)

    def has(self, name: str, cache_keys: CacheKeys) -> bool:
        """Tell whether a file is intact, and was made under exactly these keys."""
        return self._was_made_under(name, cache_keys) and self.is_intact(name)

    def finds(self, name: str, cache_keys: CacheKeys) -> bool:
        """As `has`, but take the file back from previous/ if it is there."""
        if self.has(name, cache_keys):
            return True
        for kept in self._earlier.get(name, ()):
            if self.has(kept, cache_keys):
                self.claim(name)
                self.take_back(kept)
                return True
        return False

    def require_free(self, name: str) -> None:
        if name not in self._files and (self.folder / name).exists():
            raise InputError(
                f"{self.folder / name}: volfluid did not write it and will not replace it; move "
                "it, or choose another folder with -o"
            )

    def claim(self, name: str, *, copy: bool = False) -> None:
        """Announce that a file is about to be written. The one that is there goes to previous/.

        With `copy` it also stays until it is replaced, and only an edited one is reported.
        """
        self.require_free(name)
        if self._files.get(name) and not self.is_intact(name):
            self.set_aside(name, "edited", copy=copy)
        else:
            self.set_aside(name, None if copy else "replaced", copy=copy)
        self._log(name, None)

    def record(self, name: str, cache_keys: CacheKeys, notes: Notes | None = None) -> None:
        path = self.folder / name
        sha256 = file_digest(path)
        self._log(name, Record(dict(cache_keys), notes or {}, sha256, _status(path), self._setup))
        for kept in list(self._earlier.get(name, ())):  # a mere copy need not be kept
            old = self._files[kept]
            if old is None or old.sha256 != sha256:
                continue
            was_just_replaced = kept in self.moved and self.moved[kept].cause == "replaced"
            is_spare = was_just_replaced or not old.stamps
            if is_spare and self.is_intact(kept) and not self.link_to(kept):
                self.delete(kept)
                if was_just_replaced:
                    del self.moved[kept]

    def write(
        self, name: str, cache_keys: CacheKeys, writer: Callable[[Path], Notes | None]
    ) -> None:
        self.claim(name)
        self.record(name, cache_keys, writer(self.folder / name))

    def _next_generation(self) -> str:
        on_disk = (path.name for path in self.folder.glob(f"{PREVIOUS}*"))
        recorded = (split_kept(kept)[0] for kept in self.names(PREVIOUS))
        numbers = [int(name) for name in (*on_disk, *recorded) if name.isdecimal()]
        return f"{max(numbers, default=0) + 1:03d}"

    def set_aside(self, name: str, cause: str | None, *, copy: bool = False) -> None:
        """Move or `copy` a file to previous/, if it is there. A `cause` is noted in `moved`."""
        path = self.folder / name
        if not path.is_file():
            return
        record = self._files.get(name)
        if record is None:  # with no keys, it is never taken for a current file
            record = Record({}, {}, file_digest(path), _status(path))
        elif not self.is_intact(name):
            record = replace(record, is_edited=True)
        # A second version within one command needs a second generation.
        is_first = not self._generation or f"{PREVIOUS}{self._generation}/{name}" in self._files
        if is_first:
            self._generation = self._next_generation()
        kept = f"{PREVIOUS}{self._generation}/{name}"
        self._log(kept, record)
        if self._generation not in self._stored.earlier_facts or is_first:
            self._stored.earlier_facts[self._generation] = self._facts_before
            self.save()
        if copy:
            _copy(path, self.folder / kept)
        else:
            self._rename(name, kept)
        self._earlier[name].append(kept)
        if cause:
            self.moved[kept] = Moved(_status(self.folder / kept)[0], cause)

    def take_back(self, kept: str) -> None:
        """Move a file from previous/ to its place, which must be free or claimed."""
        name = split_kept(kept)[1]
        self._log(name, self._files[kept])
        self._rename(kept, name)

    def _rename(self, name: str, other: str) -> None:
        """Move a file whose record under the `other` name is in the journal."""
        try:
            _move(self.folder / name, self.folder / other)
        except OSError as error:
            raise VolfluidError(
                f"{self.folder / name}: cannot be moved to {other}: {error.strerror}; free some "
                "space, or choose another -o"
            ) from None
        self._forget(name)

    def _forget(self, name: str) -> None:
        del self._files[name]
        if name.startswith(PREVIOUS):
            with contextlib.suppress(ValueError):
                self._earlier[split_kept(name)[1]].remove(name)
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

    def delete(self, name: str) -> int:
        """Delete a file for good, and return its size."""
        path = self.folder / name
        try:
            size = _status(path)[0]
            path.unlink()
        except OSError as error:
            raise VolfluidError(f"{path}: cannot be deleted: {error.strerror}") from None
        self._forget(name)
        return size


def manifest_of(folder: Path) -> Manifest:
    if not is_run_folder(folder):
        raise InputError(f"{folder}: not a run folder; make one with 'volfluid compare SOURCE'")
    return Manifest(folder)
